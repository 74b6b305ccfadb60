#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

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

// `*given`, or else `value`.
struct Bound {
  float value;
  const float* given;
};

// Reports the bits of bounds that are not finite and in order.
void FillUniform(const Queue& queue, int64_t count, Bound min, Bound max, uint64_t key, float* y);
void FillGaussian(const Queue& queue, int64_t count, float mean, float deviation, uint64_t key,
                  float* y);

}  // namespace doppio::ops::cuda
