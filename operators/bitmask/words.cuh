// Reads the bitmask as 32-bit words, the size of a warp's ballot.
#pragma once

#include "doppio/kernels/cuda/kernel.cuh"

namespace doppio::ops::cuda {

constexpr int kWordBits = 32;

__device__ __forceinline__ uint32_t LowBits(int count) {
  return count < kWordBits ? (1U << count) - 1 : ~0U;
}

// The number of set bits in `word` below `bit`.
__device__ __forceinline__ int BitsBelow(uint32_t word, int bit) {
  return __popc(word & ((1U << bit) - 1));
}

// Loads the word at `bytes[first]`. Only `left` bytes exist from there on; the others read as 0.
__device__ __forceinline__ uint32_t LoadWord(const uint8_t* bytes, int64_t first, int64_t left) {
  if (left >= 4 && reinterpret_cast<uintptr_t>(bytes + first) % 4 == 0) {
    return *reinterpret_cast<const uint32_t*>(bytes + first);
  }
  uint32_t word = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (i < left) word |= uint32_t{bytes[first + i]} << 8 * i;
  }
  return word;
}

}  // namespace doppio::ops::cuda
