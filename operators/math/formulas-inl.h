// The maths of functions.h and formulas.h. Derive gives dX from the inputs of a gradient.
#if defined(DOPPIO_MATH_FORMULAS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_MATH_FORMULAS_INL_H_
#undef DOPPIO_MATH_FORMULAS_INL_H_
#else
#define DOPPIO_MATH_FORMULAS_INL_H_
#endif

#include "doppio/kernels/formula/evaluate-inl.h"
#include "doppio/operators/math/formulas.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

#ifdef DOPPIO_GPU_CODE
HWY_INLINE V Evaluate(formula::Acos, V x) { return acosf(x); }
HWY_INLINE V Evaluate(formula::Asin, V x) { return asinf(x); }
HWY_INLINE V Evaluate(formula::Atan, V x) { return atanf(x); }
#else
HWY_INLINE V Evaluate(formula::Acos, V x) { return hn::Acos(Tag<float>(), x); }
HWY_INLINE V Evaluate(formula::Asin, V x) { return hn::Asin(Tag<float>(), x); }
HWY_INLINE V Evaluate(formula::Atan, V x) { return hn::Atan(Tag<float>(), x); }
#endif

HWY_INLINE V Derive(formula::Asin, V x, V dy) { return dy / Sqrt((F32(1) - x) * (F32(1) + x)); }
HWY_INLINE V Derive(formula::Acos, V x, V dy) { return Derive(formula::Asin(), x, Neg(dy)); }
HWY_INLINE V Derive(formula::Atan, V x, V dy) { return dy / MulAdd(x, x, F32(1)); }

HWY_INLINE V Evaluate(formula::Tan, V x) { return Sine(x) / Cosine(x); }
HWY_INLINE V Derive(formula::Tan, V x, V dy) {
  const V cosine = Cosine(x);
  return dy / (cosine * cosine);
}

// exp(|x|) / 2, also where exp(|x|) itself would overflow.
HWY_INLINE V HalfExpOfAbs(V x) {
  const V root = Exponential(F32(0.5) * Abs(x));
  return F32(0.5) * root * root;
}
HWY_INLINE V Evaluate(formula::Cosh, V x) {
  const V half = HalfExpOfAbs(x);
  return half + F32(0.25) / half;
}
// Near 0 the two exponentials would cancel.
HWY_INLINE V Evaluate(formula::Sinh, V x) {
  constexpr std::array kTaylor = {1.0F, 1.0F / 6, 1.0F / 120, 1.0F / 5040, 1.0F / 362880};
  const V half = HalfExpOfAbs(x);
  const V far = half - F32(0.25) / half;
  return IfThenElse(Abs(x) < F32(1), x * Polynomial(x * x, kTaylor),
                    IfThenElse(x < F32(0), Neg(far), far));
}
HWY_INLINE V Derive(formula::Cosh, V dy, V x) { return dy * Evaluate(formula::Sinh(), x); }
HWY_INLINE V Derive(formula::Sinh, V dy, V x) { return dy * Evaluate(formula::Cosh(), x); }

// A step of Newton's method removes the error that the exponential magnifies.
HWY_INLINE V Evaluate(formula::Cbrt, V x) {
  const V size = Abs(x);
  const V guess = Exp(Logarithm(size) * F32(1.0F / 3));
  const V root = MulAdd(size / (guess * guess) - guess, F32(1.0F / 3), guess);
  return IfThenElse(And(size > F32(0), size < F32(kInfinity)), TimesSignOf(x, root), x);
}
HWY_INLINE V Derive(formula::Cbrt, V dy, V y) { return dy / (F32(3) * y * y); }

HWY_INLINE V Evaluate(formula::Cube, V x) { return x * x * x; }
HWY_INLINE V Derive(formula::Cube, V dy, V x) { return F32(3) * dy * x * x; }

// The last term restores what rounding 1 + x loses.
HWY_INLINE V Evaluate(formula::Log1p, V x) {
  const V sum = F32(1) + x;
  return Logarithm(sum) + IfThenElseZero(Abs(x) < F32(1), (x - (sum - F32(1))) / sum);
}
HWY_INLINE V Derive(formula::Log1p, V x, V dy) { return dy / (F32(1) + x); }

HWY_INLINE V Evaluate(formula::Logit f, V x) {
  const V p = Clamped(x, f.eps, 1 - f.eps);
  return Logarithm(p / (F32(1) - p));
}
HWY_INLINE V Derive(formula::Logit f, V x, V dy) {
  return IfThenZeroElse(x < F32(f.eps),
                        IfThenZeroElse(x > F32(1 - f.eps), dy / NegMulAdd(x, x, x)));
}

HWY_INLINE V Evaluate(formula::ReluN f, V x) { return Clamped(x, 0, f.n); }
HWY_INLINE V Derive(formula::ReluN f, V y, V dy) {
  return IfThenElseZero(And(y > F32(0), y < F32(f.n)), dy);
}

HWY_INLINE V Evaluate(formula::Selu f, V x) {
  return F32(f.scale) * IfThenElse(x < F32(0), F32(f.alpha) * ExpMinusOne(x), x);
}
HWY_INLINE V Derive(formula::Selu f, V y, V dy) {
  return dy * IfThenElse(y * F32(f.scale) > F32(0), F32(f.scale), y + F32(f.alpha * f.scale));
}

HWY_INLINE V Evaluate(formula::Softsign, V x) { return x / (F32(1) + Abs(x)); }
HWY_INLINE V Derive(formula::Softsign, V x, V dy) {
  const V divisor = F32(1) + Abs(x);
  return dy / (divisor * divisor);
}

HWY_INLINE V Evaluate(formula::ThresholdedRelu f, V x) {
  return IfThenElseZero(x > F32(f.alpha), x);
}
HWY_INLINE V Derive(formula::ThresholdedRelu, V y, V dy) { return IfThenZeroElse(y == F32(0), dy); }

template <class F>
HWY_INLINE V Evaluate(formula::GradientOf<F> gradient, V first, V second) {
  return Derive(gradient.f, first, second);
}

HWY_INLINE V Evaluate(formula::SigmoidGated, V value, V gate) { return value * Logistic(gate); }
HWY_INLINE std::array<V, 2> Evaluate(formula::SigmoidGatedGradients, V value, V gate, V dy) {
  const V open = Logistic(gate);
  return {dy * open, dy * open * value * (F32(1) - open)};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
