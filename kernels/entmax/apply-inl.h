// Maps each RowFunction to its implementation, for the CPU and the GPU.
#if defined(DOPPIO_ENTMAX_APPLY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_APPLY_INL_H_
#undef DOPPIO_ENTMAX_APPLY_INL_H_
#else
#define DOPPIO_ENTMAX_APPLY_INL_H_
#endif

#include "doppio/kernels/entmax/backward-inl.h"
#include "doppio/kernels/entmax/forward-inl.h"
#include "doppio/kernels/entmax/row_function.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Returns each row's scalar result (a loss or dAlpha), or 0 if the function has none.
template <RowFunction kFunction, class R, class T = typename R::Element>
HWY_INLINE Vec<T> ApplyToRows(const R& rows) {
  using enum RowFunction;
  Vec<T> value = Splat<T>(0);
  if constexpr (kFunction == kSparsemax) PolynomialEntmax<1>(rows);
  if constexpr (kFunction == kEntmax15) PolynomialEntmax<2>(rows);
  if constexpr (kFunction == kEntmax) Entmax(rows);
  if constexpr (kFunction == kNormmax) Normmax(rows);
  if constexpr (kFunction == kBudget) Budget(rows);
  if constexpr (kFunction == kSparsemaxGradient) SparsemaxBackward(rows);
  if constexpr (kFunction == kEntmax15Gradient) Entmax15Backward(rows);
  if constexpr (kFunction == kEntmaxGradient) EntmaxBackward<false>(rows);
  if constexpr (kFunction == kEntmaxAndAlphaGradient) value = EntmaxBackward<true>(rows);
  if constexpr (kFunction == kNormmaxGradient) NormmaxBackward(rows);
  if constexpr (kFunction == kBudgetGradient) BudgetBackward(rows);
  if constexpr (kFunction == kLossAlphaGradient) value = LossAlphaBackward(rows);
  if constexpr (kFunction == kLoss) value = Loss(rows);
  return value;
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
