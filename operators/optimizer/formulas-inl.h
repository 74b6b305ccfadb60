// The maths of formulas.h.
#if defined(DOPPIO_OPTIMIZER_FORMULAS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_OPTIMIZER_FORMULAS_INL_H_
#undef DOPPIO_OPTIMIZER_FORMULAS_INL_H_
#else
#define DOPPIO_OPTIMIZER_FORMULAS_INL_H_
#endif

#include "doppio/kernels/formula/evaluate-inl.h"
#include "doppio/operators/optimizer/formulas.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// State that only decays would become denormal, which slows every later update.
HWY_INLINE V FlushTiny(V state) { return IfThenZeroElse(Abs(state) < F32(1e-35F), state); }

HWY_INLINE std::array<V, 3> Evaluate(formula::Momentum f, V gradient, V old, V rate, V parameter) {
  const V moment = FlushTiny(MulAdd(old, F32(f.momentum), rate * gradient));
  const V step = f.nesterov ? MulAdd(moment, F32(f.momentum), rate * gradient) : moment;
  return {step, moment, parameter - step};
}

HWY_INLINE std::array<V, 4> Evaluate(formula::Adagrad f, V parameter, V old, V given, V rate) {
  const V gradient = f.weight_decay == 0 ? given : MulAdd(parameter, F32(f.weight_decay), given);
  const V squares = MulAdd(gradient, gradient, old * F32(f.decay));
  const V effective = rate / (Sqrt(squares) + F32(f.epsilon));
  return {MulAdd(effective, gradient, parameter), squares, effective, effective * gradient};
}

HWY_INLINE std::array<V, 4> Evaluate(formula::Adam f, V parameter, V old_mean, V old_squares,
                                     V gradient, V rate, V correction) {
  const V mean = FlushTiny(MulAdd(old_mean, F32(f.beta1), gradient * F32(1 - f.beta1)));
  const V squares = MulAdd(old_squares, F32(f.beta2), gradient * gradient * F32(1 - f.beta2));
  const V direction = correction * mean / (Sqrt(squares) + F32(f.epsilon));
  return {MulAdd(rate, direction, parameter), mean, FlushTiny(squares), direction};
}

HWY_INLINE std::array<V, 4> Evaluate(formula::RectifiedAdam f, V parameter, V old_mean,
                                     V old_squares, V gradient, V rate, V correction) {
  const formula::Adam adam = f;
  const auto [moved, mean, squares, adaptive] =
      Evaluate(adam, parameter, old_mean, old_squares, gradient, rate, correction);
  const V direction = IfThenElse(correction < F32(0), Neg(correction) * mean, adaptive);
  return {MulAdd(rate, direction, parameter), mean, squares, direction};
}

HWY_INLINE std::array<V, 3> Evaluate(formula::Adadelta f, V parameter, V old_squares, V old_steps,
                                     V gradient, V rate) {
  const V squares = MulAdd(old_squares, F32(f.decay), gradient * gradient * F32(1 - f.decay));
  const V step = Sqrt((old_steps + F32(f.epsilon)) / (squares + F32(f.epsilon))) * gradient;
  const V steps = MulAdd(old_steps, F32(f.decay), step * step * F32(1 - f.decay));
  return {MulAdd(rate, step, parameter), FlushTiny(squares), FlushTiny(steps)};
}

HWY_INLINE std::array<V, 2> Evaluate(formula::PlainStep, V parameter, V gradient, V rate) {
  return {MulAdd(rate, gradient, parameter), rate * gradient};
}

HWY_INLINE V Evaluate(formula::TimesFactor, V x, V factor) { return x * factor; }

HWY_INLINE std::array<V, 3> Evaluate(formula::RmsProp f, V gradient, V old_squares, V old, V rate) {
  const V squares = MulAdd(F32(1 - f.decay), gradient * gradient - old_squares, old_squares);
  const V moment =
      FlushTiny(MulAdd(old, F32(f.momentum), rate * gradient / Sqrt(squares + F32(f.epsilon))));
  return {moment, FlushTiny(squares), moment};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
