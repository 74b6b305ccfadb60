#include <cmath>

#include "doppio/operators/cuda/map.cuh"
#include "doppio/operators/norm/norm_kernels.h"

namespace doppio::ops::cuda {

void Lrn(const Queue& queue, int64_t count, const LrnWindow& window, const float* x, float* y,
         float* scales) {
  ForEach(queue, count, [=] __device__(int64_t i) {
    const int64_t channel = window.channels.Divide(window.inner.Divide(i).quotient).remainder;
    const int64_t after = window.channels.divisor() - 1 - channel;
    const int64_t last = after < window.reach ? after : window.reach;
    float squares = 0;
    for (int64_t k = channel < window.reach ? -channel : -window.reach; k <= last; ++k) {
      const float neighbour = x[i + k * window.inner.divisor()];
      squares = fmaf(neighbour, neighbour, squares);
    }
    const float scale = fmaf(squares, window.weight, window.bias);
    if (scales != nullptr) scales[i] = scale;
    y[i] = x[i] * powf(scale, -window.beta);
  });
}

}  // namespace doppio::ops::cuda
