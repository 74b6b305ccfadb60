// The launcher of RowNorm's CUDA kernel.
#pragma once

#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

// `scale` and `shift` may be null, and `y` may be `x`.
struct RowNormJob {
  int64_t rows;
  int64_t length;
  float epsilon;
  bool centered;
  const float* x;
  const float* scale;
  const float* shift;
  float* y;
};

void NormalizeRows(const internal::Queue& queue, const RowNormJob& job);

}  // namespace doppio::ops::cuda
