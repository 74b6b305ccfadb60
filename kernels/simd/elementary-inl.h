// Elementary functions of float32, accurate to a few ULPs over the whole range, including
// infinities, NaNs and denormals. On a GPU they call CUDA's math functions where those exist.
#if defined(DOPPIO_SIMD_ELEMENTARY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_ELEMENTARY_INL_H_
#undef DOPPIO_SIMD_ELEMENTARY_INL_H_
#else
#define DOPPIO_SIMD_ELEMENTARY_INL_H_
#endif

#include <cmath>

#include "doppio/kernels/simd/math-inl.h"

#ifndef DOPPIO_GPU_CODE
#include <hwy/contrib/math/math-inl.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using V = Vec<float>;

// A float32 vector with `value` in every lane.
HWY_INLINE V F32(float value) { return Splat(value); }

constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE V PropagateNaN(V x, V result) { return IfThenElse(x == x, result, x); }

// These three propagate a NaN.
HWY_INLINE V AtLeast(V x, float low) { return IfThenElse(x <= F32(low), F32(low), x); }
HWY_INLINE V AtMost(V x, float high) { return IfThenElse(x > F32(high), F32(high), x); }
HWY_INLINE V Clamped(V x, float low, float high) { return AtMost(AtLeast(x, low), high); }

#ifdef DOPPIO_GPU_CODE

HWY_INLINE V Exponential(V x) { return expf(x); }
HWY_INLINE V Logarithm(V x) { return logf(x); }
HWY_INLINE V Power(V base, V exponent) { return powf(base, exponent); }

// x / pi, modulo 2. sinf is avoided: its reduction of huge arguments needs local memory.
HWY_INLINE double HalfTurns(double x) {
  constexpr double kHigh = std::numbers::inv_pi;
  constexpr double kLow = -1.9678676675182486e-17;
  const double whole = 2 * rint(x * kHigh / 2);
  return fma(x, kLow, fma(x, kHigh, -whole));
}
HWY_INLINE V Sine(V x) { return static_cast<float>(sinpi(HalfTurns(x))); }
HWY_INLINE V Cosine(V x) { return static_cast<float>(cospi(HalfTurns(x))); }

#else

// Outside the range of Exp, this computes exp(x / 2)^2.
HWY_INLINE V Exponential(V x) {
  const auto far = Abs(x) > F32(kExpLimit<float>);
  const V e = Exp(IfThenElse(far, Min(x * F32(0.5), F32(kExpLimit<float>)), x));
  return PropagateNaN(x, e * IfThenElse(far, e, F32(1)));
}

HWY_INLINE V Logarithm(V x) {
  const auto denormal = x < F32(std::numeric_limits<float>::min());
  const V finite = Log(x * IfThenElse(denormal, F32(0x1p24F), F32(1))) -
                   IfThenElseZero(denormal, F32(24 * std::numbers::ln2_v<float>));
  const V others =
      IfThenElse(x == F32(0), F32(-kInfinity), F32(std::numeric_limits<float>::quiet_NaN()));
  return IfThenElse(x > F32(0), IfThenElse(x < F32(kInfinity), finite, x), others);
}

// Computes in double, because the exponent multiplies the logarithm's rounding error.
HWY_INLINE V PowerOfPositive(V base, V exponent) {
  const hn::Rebind<float, Tag<double> > half;
  std::array<float, kLanes<float> > bases;
  std::array<float, kLanes<float> > exponents;
  StoreU(base, Tag<float>(), bases.data());
  StoreU(exponent, Tag<float>(), exponents.data());
  for (int64_t i = 0; i < kLanes<float>; i += kLanes<double>) {
    const Vec<double> logarithm = Log(PromoteTo(Tag<double>(), LoadU(half, &bases[i]))) *
                                  PromoteTo(Tag<double>(), LoadU(half, &exponents[i]));
    StoreU(DemoteTo(half, Exp(Min(logarithm, Splat(88.7)))), half, &bases[i]);
  }
  return LoadU(Tag<float>(), bases.data());
}

inline HWY_NOINLINE HWY_FLATTEN V Power(V base, V exponent) {
  const V size = IfThenElse(base == F32(0), F32(1), Abs(base));
  const V magnitude = PowerOfPositive(size, exponent);
  const auto usual = And(And(IsFinite(base), IsFinite(exponent)), magnitude < F32(1e38F));
  if (!AllTrue(Tag<float>(), usual))
    return LaneByLane<float>(base, exponent, [](float b, float e) { return std::pow(b, e); });
  const V of_zero =
      IfThenElse(exponent == F32(0), F32(1), IfThenElseZero(exponent < F32(0), F32(kInfinity)));
  const V result = IfThenElse(base == F32(0), of_zero, magnitude);
  const V half = exponent * F32(0.5);
  const V of_whole = IfThenElse(Floor(half) == half, result, CopySign(result, base));
  return IfThenElse(
      Floor(exponent) == exponent, of_whole,
      IfThenElse(base < F32(0), F32(std::numeric_limits<float>::quiet_NaN()), result));
}

// Highway's Sin and Cos are accurate only up to this magnitude.
HWY_INLINE bool AreSmallAngles(V x) { return AllTrue(Tag<float>(), Abs(x) < F32(39000)); }

HWY_INLINE V Sine(V x) {
  if (AreSmallAngles(x)) return hn::Sin(Tag<float>(), x);
  return LaneByLane<float>(x, x, [](float angle, float) { return std::sin(angle); });
}

HWY_INLINE V Cosine(V x) {
  if (AreSmallAngles(x)) return hn::Cos(Tag<float>(), x);
  return LaneByLane<float>(x, x, [](float angle, float) { return std::cos(angle); });
}

#endif

// log(1 + exp(x)). The last term restores what rounding 1 + e loses.
HWY_INLINE V LogOnePlusExp(V x) {
  const V e = Exponential(Neg(Abs(x)));
  const V sum = F32(1) + e;
  return IfThenElseZero(x > F32(0), x) + (Log(sum) + (e - (sum - F32(1))) / sum);
}

// 1 / (1 + exp(-x))
HWY_INLINE V Logistic(V x) {
  const V e = Exponential(Neg(Abs(x)));
  return IfThenElse(x < F32(0), e, F32(1)) / (F32(1) + e);
}

HWY_INLINE V HyperbolicTangent(V x) {
  const V e = ExpMinusOne(Clamped(x + x, -20, 20));
  return PropagateNaN(x, e / (e + F32(2)));
}

// erfc(|x|), as exp(-x^2) times a least-squares polynomial in t that is good to 2e-7.
HWY_INLINE V ErfcOfAbs(V x) {
  constexpr std::array kFit = {0.225640446F,  0.22633338F,   0.202696577F,
                               0.190135986F,  0.0876065567F, 0.0763362721F,
                               0.0943568572F, -0.145424798F, 0.0423187912F};
  const V t = F32(1) / MulAdd(Abs(x), F32(0.4F), F32(1));
  return Exp(Neg(x * x)) * t * Polynomial(t, kFit);
}

HWY_INLINE V ErrorFunction(V x) {
  constexpr float kSlope = 2 * std::numbers::inv_sqrtpi_v<float>;
  constexpr std::array kTaylor = {kSlope,       -kSlope / 3,    kSlope / 10,  -kSlope / 42,
                                  kSlope / 216, -kSlope / 1320, kSlope / 9360};
  const V far = F32(1) - ErfcOfAbs(x);
  return IfThenElse(Abs(x) < F32(0.6F), x * Polynomial(x * x, kTaylor),
                    IfThenElse(x < F32(0), Neg(far), far));
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
