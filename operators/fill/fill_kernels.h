#pragma once

#include <cstdint>

#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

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
