#pragma once

#include "doppio/kernels/reduce/fold_grid.h"
#include "doppio/kernels/simd/folds.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

// For SumOf and MinMaxOf of the four number types.
template <class Fold, class T = typename Fold::Element>
struct FoldKernels {
  static void Run(const Queue& queue, const FoldGrid& grid, double scale, const T* x, T* y,
                  std::byte* scratch);
};

// For floats. The indexer's b is the offset in the result.
template <class T>
struct ReduceGradientKernels {
  static void Spread(const Queue& queue, int64_t count, const Indexer& indexer, T scale,
                     const T* dy, T* dx);
  static void Select(const Queue& queue, int64_t count, const Indexer& indexer, const T* dy,
                     const T* x, const T* y, T* dx);
};

}  // namespace doppio::ops::cuda
