#include "doppio/operators/conv/conv_kernels.h"
#include "doppio/operators/cuda/map.cuh"

namespace doppio::ops::cuda {

void Reframe(const Queue& queue, const Image& source, const float* from,
             const std::array<int64_t, 3>& shift, const Image& target, float* to) {
  ForEach(queue, target.elements(), [=] __device__(int64_t i) {
    Image::Point point = target.At(i);
    point.d -= shift[0];
    point.h -= shift[1];
    point.w -= shift[2];
    to[i] = source.Holds(point) ? from[source.Offset(point)] : 0;
  });
}

}  // namespace doppio::ops::cuda
