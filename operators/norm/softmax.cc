#include "doppio/operators/norm/softmax.h"

#include "doppio/operators/norm/formulas.h"

namespace doppio::ops {
namespace {

// The maximum, the difference, the exponential, the sum and the last step count one each.
constexpr double kSoftmaxFlops = 5;

// Three passes over X, for rows of any stride. `of_sums` maps each row's sum of exp(x - maximum),
// and `last` is given (x, maximum, that result).
Recipe ThreePassSoftmax(const Shape& x, const AnyFormula& of_sums, const AnyFormula& last) {
  const auto links = [=](const Toolkit& tools, Chain& chain) {
    const Shape rows = x.With(1, 1);
    const Slot maxima = TemporaryFloats(chain, rows);
    const Slot sums = TemporaryFloats(chain, rows);
    chain.Add(tools.Reduce({Reducer::kMax, DType::kFloat32, x, rows}), {In(0)}, {maxima});
    chain.Add(tools.Sum(formula::ShiftedExp(), {x, rows}), {In(0), maxima}, {sums});
    chain.Add(tools.Map(of_sums, rows), {sums}, {sums});
    chain.Add(tools.Map(last, {x, rows}), {In(0), maxima, sums}, {Out(0)});
  };
  return ChainRecipe("three-pass", PerElement(kSoftmaxFlops, x), links);
}

}  // namespace

Shape SoftmaxArgs::Resolve(Specs& io) const {
  const Shape x = InferPointwise(io).shape;
  const int first = io.input(0).Axis(axis);
  const int end = single_axis ? first + 1 : x.rank();
  return {x.Before(first).elements(), x.Before(end).From(first).elements(), x.From(end).elements()};
}

Recipe Softmax::Infer(Specs& io) const {
  const Shape x = Resolve(io);
  if (x[2] > 1) return ThreePassSoftmax(x, formula::Inverse(), formula::ScaledShiftedExp());
  return {PerElement(kSoftmaxFlops, x), [=](const Toolkit& tools) {
            return tools.Softmax({x[0], x[1]});
          }};
}

Recipe SoftmaxGradient::Infer(Specs& io) const {
  const Shape y = Resolve(io);
  Require(y[2] <= 1, "with single_axis=1 only the last axis has a gradient, not axis {} of {}",
          axis, io.input(0));
  return {PerElement(4, y), [=](const Toolkit& tools) {
            return tools.SoftmaxGradient({y[0], y[1]});
          }};
}

Recipe LogSoftmax::Infer(Specs& io) const {
  return ThreePassSoftmax(Resolve(io), formula::NaturalLog(), formula::LogProbability());
}

}  // namespace doppio::ops
