#pragma once

#include "doppio/operators/cuda/image.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

struct PoolGeometry {
  Image input;
  Image output;
  std::array<Extent, 3> extents;
  std::array<Divider, 3> strides;
  bool max;
  bool count_include_pad;
};

// `count` is that of the elements to write.
void Pool(const internal::Queue& queue, int64_t count, const PoolGeometry& geometry, const float* x,
          float* y);
void PoolGradient(const internal::Queue& queue, int64_t count, const PoolGeometry& geometry,
                  const float* x, const float* y, const float* dy, float* dx);

}  // namespace doppio::ops::cuda
