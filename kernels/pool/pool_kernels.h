#pragma once

#include "doppio/kernels/cuda/image_indexer.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

struct PoolGeometry {
  ImageIndexer input;
  ImageIndexer output;
  std::array<Extent, 3> extents;
  std::array<Divider, 3> strides;
  bool max;
  bool count_include_pad;
};

// `count` is the number of elements to write.
void Pool(const internal::Queue& queue, int64_t count, const PoolGeometry& geometry, const float* x,
          float* y);
void PoolGradient(const internal::Queue& queue, int64_t count, const PoolGeometry& geometry,
                  const float* x, const float* y, const float* dy, float* dx);

}  // namespace doppio::ops::cuda
