// What the maths of every family's formulas builds on.
#if defined(DOPPIO_FORMULA_EVALUATE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_FORMULA_EVALUATE_INL_H_
#undef DOPPIO_FORMULA_EVALUATE_INL_H_
#else
#define DOPPIO_FORMULA_EVALUATE_INL_H_
#endif

#include "doppio/kernels/formula/formula.h"
#include "doppio/kernels/simd/elementary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Evaluate returns a vector, an array of them, or this: a second result of bool, given as 0 or 1.
struct Flagged {
  V value;
  V flag;
};

HWY_INLINE V Evaluate(formula::Product, V a, V b) { return a * b; }

HWY_INLINE V TimesSignOf(V x, V value) {
  return IfThenElse(x > F32(0), value, IfThenElseZero(x < F32(0), Neg(value)));
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
