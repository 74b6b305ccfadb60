#pragma once

#include <cstddef>
#include <cstdint>

namespace doppio::ops::cuda {

// A row is short if it fits in the registers of one block, within these two limits.
constexpr size_t kRowBytesPerThread = 32;
constexpr int kMaxThreadsPerRow = 512;

constexpr bool IsShortRow(int64_t length, size_t element_bytes) {
  return length <= static_cast<int64_t>(kMaxThreadsPerRow * kRowBytesPerThread / element_bytes);
}

}  // namespace doppio::ops::cuda
