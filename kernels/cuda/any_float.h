// Arrays whose element type is chosen at run time: the kernel's compute type, or a 16-bit float.
#pragma once

#include <cstdint>

namespace doppio::ops::cuda {

enum class Storage : uint8_t { kComputeType, kFloat16, kBFloat16 };

struct AnyFloatInput {
  const void* data;
  Storage storage;
};

struct AnyFloatOutput {
  void* data;
  Storage storage;
};

}  // namespace doppio::ops::cuda
