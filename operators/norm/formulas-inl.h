// The maths of formulas.h.
#if defined(DOPPIO_NORM_FORMULAS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_NORM_FORMULAS_INL_H_
#undef DOPPIO_NORM_FORMULAS_INL_H_
#else
#define DOPPIO_NORM_FORMULAS_INL_H_
#endif

#include "doppio/kernels/formula/evaluate-inl.h"
#include "doppio/operators/norm/formulas.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_INLINE std::array<V, 2> Evaluate(formula::Deviations f, V variance) {
  const V deviation = Sqrt(variance + F32(f.epsilon));
  return {F32(1) / deviation, deviation};
}
HWY_INLINE std::array<V, 5> Evaluate(formula::CorrectedMoments f, V rough, V residual, V squares) {
  const V mean = rough + residual;
  const V variance = AtLeast(NegMulAdd(residual, residual, squares), 0);
  const std::array<V, 2> deviations = Evaluate(formula::Deviations{.epsilon = f.epsilon}, variance);
  return {mean, rough - mean + residual, variance, deviations[0], deviations[1]};
}
HWY_INLINE V Evaluate(formula::Standardized, V x, V mean, V residual, V inverse) {
  return (x - mean - residual) * inverse;
}
// Folding the mean into the bias would save a subtraction, but cancel badly when it is large.
HWY_INLINE V Evaluate(formula::Normalized, V x, V mean, V residual, V inverse, V scale, V bias) {
  return MulAdd(x - mean - residual, inverse * scale, bias);
}
HWY_INLINE V Evaluate(formula::FixedNormalized, V x, V mean, V inverse, V scale, V bias) {
  return MulAdd(x - mean, inverse * scale, bias);
}
HWY_INLINE std::array<V, 2> Evaluate(formula::RunningMoments f, V old_mean, V old_variance, V mean,
                                     V variance) {
  const V step = F32(1 - f.momentum);
  return {MulAdd(mean, step, old_mean * F32(f.momentum)),
          MulAdd(variance * F32(f.unbias), step, old_variance * F32(f.momentum))};
}
HWY_INLINE std::array<V, 3> Evaluate(formula::MomentsOfSums f, V sum, V squares) {
  const V mean = sum / F32(f.count);
  const V variance = AtLeast(NegMulAdd(mean, mean, squares / F32(f.count)), 0);
  return {mean, variance, Evaluate(formula::Deviations{.epsilon = f.epsilon}, variance)[0]};
}
HWY_INLINE std::array<V, 4> Evaluate(formula::SharesOfBatches f, V dscale, V dbias, V scale) {
  const V share = scale / F32(f.count);
  return {dscale / F32(f.batches), dbias / F32(f.batches), dbias * share, dscale * share};
}

HWY_INLINE std::array<V, 3> Evaluate(formula::NormShares, V dy, V centered, V residual, V inverse,
                                     V scale) {
  const V dscale = NegMulAdd(dy, residual, centered) * inverse;
  return {dscale, dy * scale, dscale * scale};
}
HWY_INLINE std::array<V, 3> Evaluate(formula::ElementShares, V dy, V x, V mean, V residual,
                                     V inverse, V scale) {
  return Evaluate(formula::NormShares(), dy, dy * (x - mean), residual, inverse, scale);
}
HWY_INLINE V Evaluate(formula::NormalizedGradient, V dy, V x, V mean, V residual, V inverse,
                      V mean_dy, V mean_dy_x, V scale) {
  return inverse * NegMulAdd((x - mean - residual) * inverse, mean_dy_x, dy * scale - mean_dy);
}
HWY_INLINE V Evaluate(formula::FixedNormGradient, V dy, V inverse, V scale) {
  return dy * inverse * scale;
}

HWY_INLINE V Evaluate(formula::Itself, V x) { return x; }
HWY_INLINE V Evaluate(formula::Magnitude, V x) { return Abs(x); }
HWY_INLINE V Evaluate(formula::Square, V x) { return x * x; }
HWY_INLINE V Evaluate(formula::SquareRoot, V x) { return Sqrt(x); }
HWY_INLINE V Evaluate(formula::Inverse, V x) { return F32(1) / x; }

constexpr float kLeastLength = 1e-12F;

HWY_INLINE V InverseLength(V squares) { return F32(1) / AtLeast(Sqrt(squares), kLeastLength); }
HWY_INLINE V Evaluate(formula::OverLength, V x, V squares) { return x * InverseLength(squares); }
HWY_INLINE V Evaluate(formula::OverLengthGradient, V x, V dy, V squares, V product) {
  const V inverse = InverseLength(squares);
  return inverse * NegMulAdd(x * inverse, product * inverse, dy);
}
HWY_INLINE V Evaluate(formula::OverNorm, V x, V norm) {
  return IfThenZeroElse(norm == F32(0), x / norm);
}
HWY_INLINE V Evaluate(formula::OverNormGradient, V x, V dy, V norm, V product) {
  return Evaluate(formula::OverNorm(), dy - TimesSignOf(x, product / norm), norm);
}
HWY_INLINE V Evaluate(formula::RmsSlope, V x, V scaled, V inverse, V product) {
  return inverse * NegMulAdd(x * inverse, product * inverse, scaled);
}
HWY_INLINE V Evaluate(formula::MomentsSlope f, V dmean, V dvariance, V x, V mean) {
  return F32(f.scale) * MulAdd(dvariance + dvariance, x - mean, dmean);
}
HWY_INLINE V Evaluate(formula::PowerSumSlope f, V x, V dy) {
  const V share = dy * F32(f.scale);
  return f.squares ? (x + x) * share : TimesSignOf(x, share);
}
HWY_INLINE V Evaluate(formula::L1Gradient, V dy, V x) { return TimesSignOf(x, dy); }
HWY_INLINE V Evaluate(formula::L2Gradient, V dy, V x, V y) {
  return IfThenZeroElse(y == F32(0), dy * x / y);
}

// Exp turns a NaN into 0. But then the maximum is not finite, and the row's sum comes to 0.
HWY_INLINE V Evaluate(formula::ShiftedExp, V x, V maximum) { return Exp(x - maximum); }
HWY_INLINE V Evaluate(formula::ScaledShiftedExp, V x, V maximum, V scale) {
  return Exp(x - maximum) * scale;
}
HWY_INLINE V Evaluate(formula::NaturalLog, V x) { return Logarithm(x); }
// Any other sum is at least 1.
HWY_INLINE V Evaluate(formula::LogProbability, V x, V maximum, V logarithm) {
  return IfThenElse(logarithm < F32(0), F32(std::numeric_limits<float>::quiet_NaN()),
                    x - maximum - logarithm);
}

HWY_INLINE V Evaluate(formula::LrnRatio, V dy, V y, V scale) { return dy * y / scale; }
HWY_INLINE V Evaluate(formula::LrnGradient f, V dy, V x, V scale, V nearby) {
  const V root = Sqrt(scale);  // Nearly every net has this beta.
  const V own = f.beta == 0.75F ? dy / (root * Sqrt(root)) : dy * Power(scale, F32(-f.beta));
  return NegMulAdd(F32(f.factor) * x, nearby, own);
}

HWY_INLINE V Evaluate(formula::SquaredDeviation, V x, V mean) { return (x - mean) * (x - mean); }
HWY_INLINE V Evaluate(formula::CenteredProduct, V dy, V x, V mean) { return dy * (x - mean); }

// A float32 mean is off by about 2e-7 of itself. Within this many deviations of 0, that moves a
// result by less than 4e-6.
constexpr float kFarDeviations = 16;
HWY_INLINE V WhereFar(V mean, V inverse, V value) {
  return IfThenElseZero(Abs(mean * inverse) > F32(kFarDeviations), value);
}
HWY_INLINE V Evaluate(formula::FarMean, V mean, V inverse) {
  return WhereFar(mean, inverse, F32(1));
}
HWY_INLINE V Evaluate(formula::FarDeviation, V x, V mean, V inverse) {
  return WhereFar(mean, inverse, x - mean);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
