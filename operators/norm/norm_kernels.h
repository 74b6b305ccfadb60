#pragma once

#include "doppio/operators/cuda/indexer.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

void Softmax(const Queue& queue, int64_t rows, int64_t columns, const float* x, float* y);
void SoftmaxGradient(const Queue& queue, int64_t rows, int64_t columns, const float* y,
                     const float* dy, float* dx);

struct LrnWindow {
  Divider channels;
  Divider inner;
  int64_t reach;
  float weight;
  float beta;
  float bias;
};

// `scales` may be null.
void Lrn(const Queue& queue, int64_t count, const LrnWindow& window, const float* x, float* y,
         float* scales);

}  // namespace doppio::ops::cuda
