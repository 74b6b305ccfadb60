#pragma once

#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

void Softmax(const Queue& queue, int64_t rows, int64_t columns, const float* x, float* y);
void SoftmaxGradient(const Queue& queue, int64_t rows, int64_t columns, const float* y,
                     const float* dy, float* dx);

}  // namespace doppio::ops::cuda
