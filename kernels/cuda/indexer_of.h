// Makes Indexers from shapes. The CPU's kernels use them too, so this needs no CUDA toolkit.
#pragma once

#include <span>

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/kernels/layout/walk.h"

namespace doppio::ops {

// `axes` come outermost first.
inline cuda::Indexer IndexerOf(std::span<const WalkAxis> axes) {
  cuda::Indexer indexer;
  for (size_t i = axes.size(); i-- > 0;) {
    indexer.AddOuterAxis(axes[i].size, axes[i].stride_a, axes[i].stride_b);
  }
  return indexer;
}

inline cuda::Indexer IndexerOf(const Shape& full, const Shape& a, const Shape& b) {
  return IndexerOf(MergedAxes(full, a, b));
}

}  // namespace doppio::ops
