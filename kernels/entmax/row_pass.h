// The CPU kernel behind the entmax family: a function applied to each row along an axis.
#pragma once

#include "doppio/kernels/entmax/row_function.h"
#include "doppio/runtime/kernel/kernel.h"
#include "doppio/runtime/tensor/dtype.h"

namespace doppio::ops {

struct RowPass {
  RowFunction function;
  DType dtype;  // float32 or float64.
  RowLayout layout;
  // Alpha or the budget, where there are no `parameters`.
  double parameter;
  int64_t max_steps;
};

// (values, other, parameters, extras) -> (results, row_results). `parameters`, `extras` and
// `row_results` have one element for each row. What a function does not use is null. `results` may
// be `values` or `other`.
Kernel PrepareRowPass(const RowPass& pass, const CpuDevice& cpu);

}  // namespace doppio::ops
