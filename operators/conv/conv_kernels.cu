#include "doppio/kernels/cuda/map.cuh"
#include "doppio/operators/conv/conv_kernels.h"

namespace doppio::ops::cuda {

void CopyShifted(const Queue& queue, const ImageIndexer& source, const float* from,
                 const std::array<int64_t, 3>& shift, const ImageIndexer& target, float* to) {
  ForEach(queue, target.elements(), [=] __device__(int64_t i) {
    ImageIndexer::Point point = target.At(i);
    point.d -= shift[0];
    point.h -= shift[1];
    point.w -= shift[2];
    to[i] = source.Contains(point) ? from[source.Offset(point)] : 0;
  });
}

}  // namespace doppio::ops::cuda
