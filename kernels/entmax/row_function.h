// What the entmax family does to a row, on any device.
#pragma once

#include <type_traits>

#include "doppio/kernels/layout/row_layout.h"

namespace doppio::ops {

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
  kLossAlphaGradient,  // `extras` has dLoss.
  kLoss,               // `other` has the logits, and `extras` the label's.
};

constexpr bool TakesLogits(RowFunction function) { return function <= RowFunction::kBudget; }

// Returns `visitor(std::integral_constant)` for a function from kFirst to kLast.
template <RowFunction kLast, RowFunction kFirst = RowFunction::kSparsemax, class Visitor>
auto VisitRowFunction(RowFunction function, const Visitor& visitor) {
  if constexpr (kFirst != kLast) {
    constexpr auto kNext = static_cast<RowFunction>(static_cast<int>(kFirst) + 1);
    if (function != kFirst) return VisitRowFunction<kLast, kNext>(function, visitor);
  }
  return visitor(std::integral_constant<RowFunction, kFirst>());
}

}  // namespace doppio::ops
