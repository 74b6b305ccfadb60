#include "doppio/operators/norm/normalization.h"

namespace doppio::ops {

Slot Normalization::AddMoments(const Toolkit& tools, Chain& chain, Slot input, Moments to,
                               Slot deviation) const {
  const Reduction mean = {Reducer::kMean, DType::kFloat32, x, moments};
  const Slot variance = TemporaryFloats(chain, moments);
  chain.Add(tools.Reduce(mean), {input}, {to.mean});
  chain.Add(tools.Sum(formula::SquaredDeviation(), {x, moments, mean.Scale()}), {input, to.mean},
            {variance});
  chain.Add(tools.Map(formula::Deviations{.epsilon = epsilon}, moments), {variance},
            {to.inverse, deviation});
  return variance;
}

void Normalization::AddForward(const Toolkit& tools, Chain& chain, Moments from) const {
  chain.Add(tools.Map(formula::Normalized(), {x, moments, parameters}),
            {In(0), from.mean, from.inverse, In(1), In(2)}, {Out(0)});
}

// X is first summed to cells, whose elements share both a mean and a scale. All else is small then.
void Normalization::AddGradients(const Toolkit& tools, Chain& chain, Slot dy, Slot input,
                                 Slot scale, Moments from, Gradients to, bool fixed) const {
  const Shape cells = *BroadcastShape(moments, parameters);
  const Domain over_cells = {cells, moments, parameters};
  const std::vector shares = {TemporaryFloats(chain, cells), TemporaryFloats(chain, cells),
                              TemporaryFloats(chain, cells)};
  Slot sums = dy;
  if (cells == x) {
    chain.Add(tools.Map(formula::ElementShares(), over_cells),
              {dy, input, from.mean, from.inverse, scale}, shares);
  } else {
    sums = TemporaryFloats(chain, cells);
    chain.Add(tools.Total(x, cells), {dy}, {sums});
    chain.Add(tools.Spread({Reducer::kSum, DType::kFloat32, cells, moments}), {from.mean},
              {shares[1]});
    chain.Add(tools.Sum(formula::CenteredProduct(), {x, cells}), {dy, input, shares[1]},
              {shares[0]});
    chain.Add(tools.Map(formula::NormShares(), over_cells), {sums, shares[0], from.inverse, scale},
              shares);
  }
  chain.Add(tools.Total(cells, parameters), {shares[0]}, {to.dscale});
  chain.Add(tools.Total(cells, parameters), {sums}, {to.dbias});

  const Domain over_x = {x, moments, parameters};
  if (fixed)
    return chain.Add(tools.Map(formula::FixedNormGradient(), over_x), {dy, from.inverse, scale},
                     {to.dx});
  const Kernel mean =
      tools.Sum(formula::Scale{.scale = 1}, {cells, moments, 1.0 / std::max<double>(count(), 1)});
  const Slot level = TemporaryFloats(chain, moments);
  const Slot tilt = TemporaryFloats(chain, moments);
  chain.Add(mean, {shares[1]}, {level});
  chain.Add(mean, {shares[2]}, {tilt});
  chain.Add(tools.Map(formula::NormalizedGradient(), over_x),
            {dy, input, from.mean, from.inverse, level, tilt, scale}, {to.dx});
}

void DescribeEpsilon(Schema& op, float& epsilon) {
  op.Arg("epsilon", epsilon, "Added to the variance.");
}

float CheckedEpsilon(float epsilon) {
  Require(epsilon >= 0, "epsilon is {}, but must not be negative", epsilon);
  return epsilon;
}

void RequireOnlyYDifferentiated(const Backward& g) {
  for (int i = 1; i < g.output_count(); ++i)
    Require(!g.HasGradOut(i),
            "only the first output has a gradient, but output {} is differentiated", i);
}

}  // namespace doppio::ops
