#pragma once

#include "doppio/kernels/softmax/row_parts.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

// Rows in several parts take two launches, and this much scratch memory for each part.
constexpr int kSoftmaxLaunches = 2;
constexpr size_t kSoftmaxBytesPerPart = 16;

void Softmax(const Queue& queue, int64_t rows, const RowParts& parts, const float* x, float* y,
             void* scratch);
void SoftmaxGradient(const Queue& queue, int64_t rows, const RowParts& parts, const float* y,
                     const float* dy, float* dx, void* scratch);

}  // namespace doppio::ops::cuda
