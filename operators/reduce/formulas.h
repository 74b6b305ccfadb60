// The loop bodies of the reductions.
#pragma once

#include "doppio/operators/reduce/fold_loops.h"
#include "doppio/operators/reduce/prefix_loops.h"

namespace doppio::ops::formula {

struct ReduceFormulas : NoFormulas {
  template <class... T>
  using WithFolds = List<MultiplyAll<T>..., AccumulateRow<T>..., SetTo<T>..., SumPrefix<T>...,
                         SpreadOverPrefix<T>...>;
  using Loops = WithFolds<float, double, int32_t, int64_t>::Plus<MaxOfPrefix, SelectInPrefix>;
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
