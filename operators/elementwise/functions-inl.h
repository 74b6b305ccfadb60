// For each function, Evaluate gives Y, and Derive gives dX from the inputs of its gradient.
#if defined(DOPPIO_ELEMENTWISE_FUNCTIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ELEMENTWISE_FUNCTIONS_INL_H_
#undef DOPPIO_ELEMENTWISE_FUNCTIONS_INL_H_
#else
#define DOPPIO_ELEMENTWISE_FUNCTIONS_INL_H_
#endif

#include "doppio/kernels/formula/evaluate-inl.h"
#include "doppio/operators/elementwise/functions.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_INLINE V WhereBetween(V y, float low, float high, V value) {
  return IfThenElseZero(And(y > F32(low), y < F32(high)), value);
}

// clang-format off
HWY_INLINE V Evaluate(formula::Abs, V x) { return Abs(x); }
HWY_INLINE V Derive(formula::Abs, V x, V dy) { return TimesSignOf(x, dy); }

HWY_INLINE V Evaluate(formula::Clip f, V x) { return Clamped(x, f.min, f.max); }
HWY_INLINE V Derive(formula::Clip f, V y, V dy) { return WhereBetween(y, f.min, f.max, dy); }

HWY_INLINE V Evaluate(formula::Cos, V x) { return Cosine(x); }
HWY_INLINE V Derive(formula::Cos, V x, V dy) { return Neg(dy) * Sine(x); }

HWY_INLINE V Evaluate(formula::Exp, V x) { return Exponential(x); }
HWY_INLINE V Derive(formula::Exp, V y, V dy) { return dy * y; }

HWY_INLINE V Evaluate(formula::Log, V x) { return Logarithm(x); }
HWY_INLINE V Derive(formula::Log, V x, V dy) { return dy / x; }

HWY_INLINE V Evaluate(formula::Reciprocal, V x) { return F32(1) / x; }
HWY_INLINE V Derive(formula::Reciprocal, V y, V dy) { return Neg(dy) * y * y; }

HWY_INLINE V Evaluate(formula::Relu, V x) { return AtLeast(x, 0); }
HWY_INLINE V Derive(formula::Relu, V y, V dy) { return IfThenElseZero(y > F32(0), dy); }

HWY_INLINE V Evaluate(formula::Rsqrt, V x) { return F32(1) / Sqrt(x); }
HWY_INLINE V Derive(formula::Rsqrt, V dy, V y) { return F32(-0.5) * dy * y * y * y; }

HWY_INLINE V Evaluate(formula::Scale f, V x) { return x * F32(f.scale); }
HWY_INLINE V Derive(formula::Scale f, V dy) { return dy * F32(f.scale); }

HWY_INLINE V Evaluate(formula::Sigmoid, V x) { return Logistic(x); }
HWY_INLINE V Derive(formula::Sigmoid, V y, V dy) { return dy * y * (F32(1) - y); }

HWY_INLINE V Evaluate(formula::Sin, V x) { return Sine(x); }
HWY_INLINE V Derive(formula::Sin, V x, V dy) { return dy * Cosine(x); }

HWY_INLINE V Evaluate(formula::Sqr, V x) { return x * x; }
HWY_INLINE V Derive(formula::Sqr, V x, V dy) { return dy * (x + x); }

HWY_INLINE V Evaluate(formula::Sqrt, V x) { return Sqrt(x); }
HWY_INLINE V Derive(formula::Sqrt, V y, V dy) { return dy / (y + y); }

HWY_INLINE V Evaluate(formula::Tanh, V x) { return HyperbolicTangent(x); }
HWY_INLINE V Derive(formula::Tanh, V y, V dy) { return dy * NegMulAdd(y, y, F32(1)); }
// clang-format on

HWY_INLINE V Evaluate(formula::Elu f, V x) {
  return IfThenElse(x < F32(0), F32(f.alpha) * ExpMinusOne(x), x);
}
HWY_INLINE V Derive(formula::Elu f, V y, V dy) {
  return IfThenElse(y > F32(0), dy, dy * (y + F32(f.alpha)));
}

HWY_INLINE V Evaluate(formula::Erf, V x) { return ErrorFunction(x); }
HWY_INLINE V Derive(formula::Erf, V x, V dy) {
  return dy * F32(2 * std::numbers::inv_sqrtpi_v<float>) * Exponential(Neg(x * x));
}

HWY_INLINE V Evaluate(formula::HardSigmoid f, V x) {
  return Clamped(MulAdd(x, F32(f.alpha), F32(f.beta)), 0, 1);
}
HWY_INLINE V Derive(formula::HardSigmoid f, V y, V dy) {
  return WhereBetween(y, 0, 1, dy * F32(f.alpha));
}

HWY_INLINE V Evaluate(formula::HardSwish, V x) {
  return x * Clamped((x + F32(3)) * F32(1.0F / 6), 0, 1);
}
HWY_INLINE V Derive(formula::HardSwish, V x, V dy) {
  return IfThenElse(x >= F32(3), dy,
                    WhereBetween(x, -3, 3, dy * MulAdd(x, F32(1.0F / 3), F32(0.5))));
}

HWY_INLINE V Evaluate(formula::LeakyRelu f, V x) {
  return IfThenElse(x < F32(0), x * F32(f.alpha), x);
}
// With no leak, a Y of 0 stands for every negative X.
HWY_INLINE V Derive(formula::LeakyRelu f, V y, V dy) {
  return IfThenElse(f.alpha == 0 ? y > F32(0) : y >= F32(0), dy, dy * F32(f.alpha));
}

// tanh(log(1 + e)) = n / (n + 2), with e = exp(x) and n = e (e + 2). It is 1 from x = 20 on.
HWY_INLINE V TanhOfSoftplus(V x) {
  const V e = Exp(AtMost(x, 20));
  const V n = e * (e + F32(2));
  return n / (n + F32(2));
}
HWY_INLINE V Evaluate(formula::Mish, V x) { return x * TanhOfSoftplus(x); }
HWY_INLINE V Derive(formula::Mish, V x, V /*y*/, V dy) {
  const V t = TanhOfSoftplus(x);
  return dy * MulAdd(AtMost(x, 20) * NegMulAdd(t, t, F32(1)), Logistic(x), t);
}

HWY_INLINE V Evaluate(formula::Softplus, V x) { return LogOnePlusExp(x); }
HWY_INLINE V Derive(formula::Softplus, V y, V dy) {
  return Neg(dy) * PropagateNaN(y, ExpMinusOne(Neg(y)));
}

// A third faster than x * Logistic(x), because a result below 1e-35 becomes 0.
HWY_INLINE V Evaluate(formula::Swish, V x) {
  const V e = Exp(Neg(Abs(x)));
  return IfThenElse(x < F32(0), x * e, x) / (F32(1) + e);
}
HWY_INLINE V Derive(formula::Swish, V x, V y, V dy) {
  return dy * MulAdd(Logistic(x), F32(1) - y, y);
}

constexpr float kNormalPeak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
constexpr float kGeluCubic = 0.044715F;

// P(N < x), or its approximation, whose (1 + tanh(u)) / 2 is the logistic of 2u.
HWY_INLINE V NormalShare(formula::Gelu f, V x) {
  if (f.fast_gelu)
    return Logistic(F32(4 * kNormalPeak) * x * MulAdd(x * x, F32(kGeluCubic), F32(1)));
  const V tail = F32(0.5) * ErfcOfAbs(x * F32(std::numbers::sqrt2_v<float> / 2));
  return IfThenElse(x < F32(0), tail, F32(1) - tail);
}
HWY_INLINE V Evaluate(formula::Gelu f, V x) { return x * NormalShare(f, x); }
HWY_INLINE V Derive(formula::Gelu f, V dy, V far) {
  const V x = Clamped(far, -20, 20);  // Flat from there on.
  const V share = NormalShare(f, x);
  const V density =
      f.fast_gelu ? F32(4) * share * (F32(1) - share) * MulAdd(x * x, F32(3 * kGeluCubic), F32(1))
                  : Exp(F32(-0.5) * x * x);
  return dy * MulAdd(x * F32(kNormalPeak), density, share);
}

template <class F, class... Vs>
HWY_INLINE V Evaluate(formula::GradientOf<F> gradient, Vs... operands) {
  return Derive(gradient.f, operands...);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
