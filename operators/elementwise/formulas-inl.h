// The maths of formulas.h.
#if defined(DOPPIO_ELEMENTWISE_FORMULAS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ELEMENTWISE_FORMULAS_INL_H_
#undef DOPPIO_ELEMENTWISE_FORMULAS_INL_H_
#else
#define DOPPIO_ELEMENTWISE_FORMULAS_INL_H_
#endif

#include "doppio/operators/elementwise/formulas.h"
#include "doppio/operators/elementwise/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_INLINE V Evaluate(formula::Extreme f, V a, V b) {
  return PropagateNaN(b, IfThenElse(f.max ? b > a : b < a, b, a));
}
HWY_INLINE V Evaluate(formula::WhereEqual, V a, V b, V value) {
  return IfThenElseZero(a == b, value);
}
HWY_INLINE V Evaluate(formula::ScaledSum f, V a, V b) { return (a + b) * F32(f.scale); }
HWY_INLINE V Evaluate(formula::Weighted, V x, V w) { return x * w; }
HWY_INLINE V Evaluate(formula::WeightedPair, V x, V w, V y, V v) { return MulAdd(y, v, x * w); }
HWY_INLINE V Evaluate(formula::AddWeighted, V x, V y, V v) { return MulAdd(y, v, x); }

HWY_INLINE V Evaluate(formula::Signum, V x) { return TimesSignOf(x, F32(1)); }
HWY_INLINE V Evaluate(formula::Rounded f, V x) {
  if (f.direction == formula::Rounded::kNearest) return Round(x);
  return f.direction == formula::Rounded::kDown ? Floor(x) : Ceil(x);
}
// The greatest float below 2^31 is 127 short of the greatest int32.
HWY_INLINE V Evaluate(formula::Truncated, V x) {
  const auto whole = [](V v) HWY_ATTR { return ConvertTo(Tag<int32_t>(), v); };
  const V inside = IfThenElseZero(x == x, Clamped(x, -0x1p31F, 0x1p31F - 128));
  return BitCast(Tag<float>(), whole(inside) + whole(IfThenElseZero(x >= F32(0x1p31F), F32(127))));
}

HWY_INLINE V Evaluate(formula::RaisedTo f, V x) {
  if (f.exponent == 1) return x;
  if (f.exponent == 2) return x * x;
  if (f.exponent == 3) return x * x * x;
  if (f.exponent == -1) return F32(1) / x;
  if (f.exponent == 0.5F) return Sqrt(x);
  return Power(x, F32(f.exponent));
}
HWY_INLINE V Evaluate(formula::RaisedToGradient f, V x, V dy) {
  if (f.exponent == 0) return F32(0);
  return dy * F32(f.exponent) * Evaluate(formula::RaisedTo{.exponent = f.exponent - 1}, x);
}
HWY_INLINE V Evaluate(formula::Raised, V a, V b) { return Power(a, b); }
// Where the power is flat, 0 stands in for its product with an infinity.
HWY_INLINE std::array<V, 2> Evaluate(formula::RaisedGradients, V a, V b, V dc) {
  return {IfThenZeroElse(b == F32(0), dc * b * Power(a, b - F32(1))),
          IfThenZeroElse(And(a == F32(0), b >= F32(0)), dc * Power(a, b) * Logarithm(a))};
}

HWY_INLINE V Evaluate(formula::Leaked, V x, V value, V slope) {
  return IfThenElse(x > F32(0), value, value * slope);
}
HWY_INLINE V Evaluate(formula::Affine, V x, V scale, V bias) { return MulAdd(x, scale, bias); }

HWY_INLINE V Evaluate(formula::DroppedGradient f, V dy, V kept) {
  return dy * kept * F32(1 / (1 - f.ratio));
}
HWY_INLINE Flagged Evaluate(formula::Dropped f, V x, V draw) {
  const V kept = IfThenElseZero(draw >= F32(f.ratio), F32(1));
  return {Evaluate(formula::DroppedGradient{.ratio = f.ratio}, x, kept), kept};
}

HWY_INLINE V Evaluate(formula::LeakedProduct, V x, V dy) {
  return IfThenZeroElse(x > F32(0), x * dy);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
