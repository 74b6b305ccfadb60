#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

// For the unsigned integers. The value is `*given`, or else `value`.
template <class Bits>
void FillBits(const Queue& queue, int64_t count, Bits value, const Bits* given, Bits* y);

template <class T>
void FillWith(const Queue& queue, int64_t count, T value, T* y) {
  using Bits = std::conditional_t<sizeof(T) == 1, uint8_t,
                                  std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
  FillBits<Bits>(queue, count, std::bit_cast<Bits>(value), nullptr, reinterpret_cast<Bits*>(y));
}

// Copies `count` words of `bytes` each, a power of two up to 16. The indexer's a is in the source,
// and its b in the target.
void CopyStrided(const Queue& queue, int64_t count, const Indexer& indexer, size_t bytes,
                 const void* source, void* target);

// Writes a few bytes of the host's. They travel as a kernel's arguments, so a graph can hold them.
void WriteBytes(const Queue& queue, const void* source, size_t bytes, void* target);

}  // namespace doppio::ops::cuda
