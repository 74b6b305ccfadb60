#pragma once

#include "doppio/operators/reduce/fold_plan.h"
#include "doppio/operators/reduce/folds.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

// For SumOf and ExtremeOf of the four number types.
template <class Fold, class T = typename Fold::Element>
struct FoldKernels {
  static void Run(const Queue& queue, const FoldPlan& plan, double scale, const T* x, T* y,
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
