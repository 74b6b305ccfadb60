// Arrays whose elements are float or double, or 16 bits that a kernel widens to float.
#pragma once

#include <cstdint>

namespace doppio::ops::cuda {

enum class Storage : uint8_t { kAsComputed, kFloat16, kBFloat16 };

struct StoredInput {
  const void* data;
  Storage storage;
};

struct StoredOutput {
  void* data;
  Storage storage;
};

}  // namespace doppio::ops::cuda
