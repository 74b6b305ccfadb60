// What a GPU does before and after a library's product.
#pragma once

#include "doppio/kernels/cuda/any_float.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

// clamp(sum * scale + shift + residual), as the CPU's Epilogue. Any of the pointers may be null,
// but a scale needs a shift.
struct EpilogueArgs {
  const float* scale;
  const float* shift;
  const float* residual;
  float low;
  float high;
};

// The sums and the residual are dense [outer, channels, inner], and either may be the same memory
// as Y. With an `inner` of 1, the rows of Y may have other channels too.
void ApplyEpilogue(const internal::Queue& queue, int64_t outer, int64_t channels, int64_t inner,
                   const float* sums, const EpilogueArgs& epilogue, float* y,
                   int64_t other_channels);

// To the nearest value of the type of `to`.
void RoundOperand(const internal::Queue& queue, int64_t count, const float* from,
                  const AnyFloatOutput& to);

}  // namespace doppio::ops::cuda
