// The maths of formulas.h.
#if defined(DOPPIO_LOSS_FORMULAS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_LOSS_FORMULAS_INL_H_
#undef DOPPIO_LOSS_FORMULAS_INL_H_
#else
#define DOPPIO_LOSS_FORMULAS_INL_H_
#endif

#include "doppio/kernels/formula/evaluate-inl.h"
#include "doppio/operators/loss/formulas.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// The loss is yes * log(1 + exp(-x)) + no * log(1 + exp(x)) - linear * x.
struct LogitWeights {
  V yes;
  V no;
  V linear;
};

HWY_INLINE LogitWeights WeightsOf(formula::LogitLoss kind, V target) {
  if (kind == formula::LogitLoss::kLogDTrick) return {target + target - F32(1), F32(0), F32(0)};
  if (kind == formula::LogitLoss::kUnjoined) return {F32(0), F32(1) - target, target};
  return {target, F32(1) - target, F32(0)};
}

HWY_INLINE V Evaluate(formula::LogitLossTerm f, V x, V target) {
  const LogitWeights w = WeightsOf(f.kind, target);
  const V slope = IfThenElse(x > F32(0), w.no, Neg(w.yes)) - w.linear;
  return MulAdd(w.yes + w.no, LogOnePlusExp(Neg(Abs(x))), x * slope);
}
HWY_INLINE V Evaluate(formula::LogitLossGradient f, V x, V target, V dy) {
  const LogitWeights w = WeightsOf(f.kind, target);
  return dy * F32(f.scale) * MulAdd(w.yes + w.no, Logistic(x), Neg(w.yes + w.linear));
}
HWY_INLINE V Evaluate(formula::WeightedLogitTerm, V x, V target, V weight) {
  return weight * Evaluate(formula::LogitLossTerm{.kind = formula::LogitLoss::kPlain}, x, target);
}
HWY_INLINE V Evaluate(formula::WeightedLogitSlope f, V dy, V x, V target, V weight) {
  return dy * F32(f.scale) * weight * (Logistic(x) - target);
}

HWY_INLINE V Evaluate(formula::CrossEntropySlope, V p, V target, V dy) {
  return Neg(dy) * target / AtLeast(p, formula::kLeastProbability);
}
HWY_INLINE V Evaluate(formula::CrossEntropyTerm, V p, V target) {
  return Neg(target) * Logarithm(AtLeast(p, formula::kLeastProbability));
}
HWY_INLINE V Evaluate(formula::SquaredDifference, V a, V b) { return (a - b) * (a - b); }
HWY_INLINE std::array<V, 2> Evaluate(formula::ScaledDifference, V a, V b, V factor) {
  return {(a - b) * factor, (b - a) * factor};
}
HWY_INLINE std::array<V, 2> Evaluate(formula::ScaledSwap, V a, V b, V factor) {
  return {b * factor, a * factor};
}
HWY_INLINE V Evaluate(formula::AbsoluteDifference, V a, V b) { return Abs(a - b); }
HWY_INLINE std::array<V, 2> Evaluate(formula::ScaledSigns, V a, V b, V factor) {
  return {TimesSignOf(a - b, factor), TimesSignOf(b - a, factor)};
}

constexpr float kLeastSquaredLength = 1e-12F;

HWY_INLINE V Evaluate(formula::CosineOfSums, V aa, V bb, V ab) {
  return ab / (Sqrt(AtLeast(aa, kLeastSquaredLength)) * Sqrt(AtLeast(bb, kLeastSquaredLength)));
}
HWY_INLINE std::array<V, 3> Evaluate(formula::CosineFactors, V aa, V bb, V ab, V dy) {
  const V k = Evaluate(formula::CosineOfSums(), aa, bb, dy);
  return {k * ab / AtLeast(aa, kLeastSquaredLength), k * ab / AtLeast(bb, kLeastSquaredLength), k};
}
HWY_INLINE std::array<V, 2> Evaluate(formula::CosineGradients, V a, V b, V ka, V kb, V k) {
  return {NegMulAdd(ka, a, k * b), NegMulAdd(kb, b, k * a)};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
