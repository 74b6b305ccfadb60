// The one kernel behind the entmax family: a function applied to each row along an axis.
#pragma once

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

// A tensor as [outer, length, inner]. A row runs along the middle axis.
struct RowLayout {
  int64_t outer;
  int64_t length;
  int64_t inner;

  int64_t rows() const { return outer * inner; }
  int64_t Start(int64_t row) const { return row / inner * length * inner + row % inner; }
};

enum class RowFunction : uint8_t {
  // From logits in `values`.
  kSparsemax,
  kEntmax15,
  kEntmax,
  kNormmax,
  kBudget,
  // From probabilities in `values` and their gradient in `other`.
  kSparsemaxGradient,
  kEntmax15Gradient,
  kEntmaxGradient,
  kEntmaxAndAlphaGradient,  // dAlpha goes to `row_results`.
  kNormmaxGradient,
  kBudgetGradient,
  // From probabilities, to `row_results` alone.
  kLoss,               // `other` has the logits, and `extras` the label's.
  kLossAlphaGradient,  // `extras` has dLoss.
};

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
