// The maths of formulas.h.
#if defined(DOPPIO_OPTIMIZER_FORMULAS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_OPTIMIZER_FORMULAS_INL_H_
#undef DOPPIO_OPTIMIZER_FORMULAS_INL_H_
#else
#define DOPPIO_OPTIMIZER_FORMULAS_INL_H_
#endif

#include "doppio/operators/optimizer/formulas.h"
#include "doppio/operators/simd/elementary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// State that only decays would end up denormal, and there slow every later step.
HWY_INLINE V Settled(V state) { return IfThenZeroElse(Abs(state) < All(1e-35F), state); }

HWY_INLINE std::array<V, 3> Evaluate(formula::Momentum f, V gradient, V old, V rate, V parameter) {
  const V moment = Settled(MulAdd(old, All(f.momentum), rate * gradient));
  const V step = f.nesterov ? MulAdd(moment, All(f.momentum), rate * gradient) : moment;
  return {step, moment, parameter - step};
}

HWY_INLINE std::array<V, 4> Evaluate(formula::Adagrad f, V parameter, V old, V given, V rate) {
  const V gradient = f.weight_decay == 0 ? given : MulAdd(parameter, All(f.weight_decay), given);
  const V squares = MulAdd(gradient, gradient, old * All(f.decay));
  const V effective = rate / (Sqrt(squares) + All(f.epsilon));
  return {MulAdd(effective, gradient, parameter), squares, effective, effective * gradient};
}

HWY_INLINE std::array<V, 4> Evaluate(formula::Adam f, V parameter, V old_mean, V old_squares,
                                     V gradient, V rate, V correction) {
  const V mean = Settled(MulAdd(old_mean, All(f.beta1), gradient * All(1 - f.beta1)));
  const V squares = MulAdd(old_squares, All(f.beta2), gradient * gradient * All(1 - f.beta2));
  const V direction = correction * mean / (Sqrt(squares) + All(f.epsilon));
  return {MulAdd(rate, direction, parameter), mean, Settled(squares), direction};
}

HWY_INLINE std::array<V, 3> Evaluate(formula::RmsProp f, V gradient, V old_squares, V old, V rate) {
  const V squares = MulAdd(All(1 - f.decay), gradient * gradient - old_squares, old_squares);
  const V moment =
      Settled(MulAdd(old, All(f.momentum), rate * gradient / Sqrt(squares + All(f.epsilon))));
  return {moment, Settled(squares), moment};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
