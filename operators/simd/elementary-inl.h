// Functions of float32 over their whole range, with infinities, NaNs and denormals, to a few units
// in the last place. A GPU takes its own where it has them.
#if defined(DOPPIO_SIMD_ELEMENTARY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_ELEMENTARY_INL_H_
#undef DOPPIO_SIMD_ELEMENTARY_INL_H_
#else
#define DOPPIO_SIMD_ELEMENTARY_INL_H_
#endif

#include <cmath>

#include "doppio/operators/simd/math-inl.h"

#ifndef DOPPIO_GPU_CODE
#include <hwy/contrib/math/math-inl.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using V = Vec<float>;

// The same number in all lanes.
HWY_INLINE V All(float value) { return Splat(value); }

constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE V KeepingNaN(V x, V result) { return IfThenElse(x == x, result, x); }

// In these three a NaN stays.
HWY_INLINE V AtLeast(V x, float low) { return IfThenElse(x <= All(low), All(low), x); }
HWY_INLINE V AtMost(V x, float high) { return IfThenElse(x > All(high), All(high), x); }
HWY_INLINE V Clamped(V x, float low, float high) { return AtMost(AtLeast(x, low), high); }

#ifdef DOPPIO_GPU_CODE

HWY_INLINE V Exponential(V x) { return expf(x); }
HWY_INLINE V Logarithm(V x) { return logf(x); }
HWY_INLINE V Power(V base, V exponent) { return powf(base, exponent); }

// x / pi, modulo 2. sinf would keep an array in local memory for the sake of huge arguments.
HWY_INLINE double HalfTurns(double x) {
  constexpr double kHigh = std::numbers::inv_pi;
  constexpr double kLow = -1.9678676675182486e-17;
  const double whole = 2 * rint(x * kHigh / 2);
  return fma(x, kLow, fma(x, kHigh, -whole));
}
HWY_INLINE V Sine(V x) { return static_cast<float>(sinpi(HalfTurns(x))); }
HWY_INLINE V Cosine(V x) { return static_cast<float>(cospi(HalfTurns(x))); }

#else

// Beyond the range of Exp, it is the square of that of half.
HWY_INLINE V Exponential(V x) {
  const auto far = Abs(x) > All(kExpLimit<float>);
  const V e = Exp(IfThenElse(far, Min(x * All(0.5), All(kExpLimit<float>)), x));
  return KeepingNaN(x, e * IfThenElse(far, e, All(1)));
}

HWY_INLINE V Logarithm(V x) {
  const auto denormal = x < All(std::numeric_limits<float>::min());
  const V finite = Log(x * IfThenElse(denormal, All(0x1p24F), All(1))) -
                   IfThenElseZero(denormal, All(24 * std::numbers::ln2_v<float>));
  const V others =
      IfThenElse(x == All(0), All(-kInfinity), All(std::numeric_limits<float>::quiet_NaN()));
  return IfThenElse(x > All(0), IfThenElse(x < All(kInfinity), finite, x), others);
}

// The logarithm's error grows with the exponent, so this works in double.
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
  const V size = IfThenElse(base == All(0), All(1), Abs(base));
  const V magnitude = PowerOfPositive(size, exponent);
  const auto usual = And(And(IsFinite(base), IsFinite(exponent)), magnitude < All(1e38F));
  if (!AllTrue(Tag<float>(), usual))
    return LaneByLane<float>(base, exponent, [](float b, float e) { return std::pow(b, e); });
  const V of_zero =
      IfThenElse(exponent == All(0), All(1), IfThenElseZero(exponent < All(0), All(kInfinity)));
  const V result = IfThenElse(base == All(0), of_zero, magnitude);
  const V half = exponent * All(0.5);
  const V of_whole = IfThenElse(Floor(half) == half, result, CopySign(result, base));
  return IfThenElse(
      Floor(exponent) == exponent, of_whole,
      IfThenElse(base < All(0), All(std::numeric_limits<float>::quiet_NaN()), result));
}

// Highway's reduce the argument well up to here.
HWY_INLINE bool AreSmallAngles(V x) { return AllTrue(Tag<float>(), Abs(x) < All(39000)); }

HWY_INLINE V Sine(V x) {
  if (AreSmallAngles(x)) return hn::Sin(Tag<float>(), x);
  return LaneByLane<float>(x, x, [](float angle, float) { return std::sin(angle); });
}

HWY_INLINE V Cosine(V x) {
  if (AreSmallAngles(x)) return hn::Cos(Tag<float>(), x);
  return LaneByLane<float>(x, x, [](float angle, float) { return std::cos(angle); });
}

#endif

// log(1 + exp(x)). The second term makes up for what the sum rounds away.
HWY_INLINE V LogOnePlusExp(V x) {
  const V e = Exponential(Neg(Abs(x)));
  const V sum = All(1) + e;
  return IfThenElseZero(x > All(0), x) + (Log(sum) + (e - (sum - All(1))) / sum);
}

// 1 / (1 + exp(-x))
HWY_INLINE V Logistic(V x) {
  const V e = Exponential(Neg(Abs(x)));
  return IfThenElse(x < All(0), e, All(1)) / (All(1) + e);
}

HWY_INLINE V HyperbolicTangent(V x) {
  const V e = ExpMinusOne(Clamped(x + x, -20, 20));
  return KeepingNaN(x, e / (e + All(2)));
}

// erfc(|x|), as exp(-x^2) times a least-squares polynomial in t that is good to 2e-7.
HWY_INLINE V ErrorTail(V x) {
  constexpr std::array kFit = {0.225640446F,  0.22633338F,   0.202696577F,
                               0.190135986F,  0.0876065567F, 0.0763362721F,
                               0.0943568572F, -0.145424798F, 0.0423187912F};
  const V t = All(1) / MulAdd(Abs(x), All(0.4F), All(1));
  return Exp(Neg(x * x)) * t * Polynomial(t, kFit);
}

HWY_INLINE V ErrorFunction(V x) {
  constexpr float kSlope = 2 * std::numbers::inv_sqrtpi_v<float>;
  constexpr std::array kTaylor = {kSlope,       -kSlope / 3,    kSlope / 10,  -kSlope / 42,
                                  kSlope / 216, -kSlope / 1320, kSlope / 9360};
  const V far = All(1) - ErrorTail(x);
  return IfThenElse(Abs(x) < All(0.6F), x * Polynomial(x * x, kTaylor),
                    IfThenElse(x < All(0), Neg(far), far));
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
