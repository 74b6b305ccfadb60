#include "doppio/operators/norm/normalization.h"

namespace doppio::ops {

Shape Normalization::Near() const {
  const Shape cells = *BroadcastShape(moments, parameters);
  return cells != x && cells[x.rank() - 1] > 1 ? cells : moments;
}

Slot Normalization::Repeated(const Toolkit& tools, Chain& chain, Slot moment,
                             const Shape& shape) const {
  if (shape == moments) return moment;
  const Slot repeated = TemporaryFloats(chain, shape);
  chain.Add(tools.Spread({Reducer::kSum, DType::kFloat32, shape, moments}), {moment}, {repeated});
  return repeated;
}

void Normalization::AddMean(const Toolkit& tools, Chain& chain, const Kernel& to_near,
                            const std::vector<Slot>& inputs, Slot result) const {
  if (Near() == moments) return chain.Add(to_near, inputs, {result});
  const Slot means = TemporaryFloats(chain, Near());
  chain.Add(to_near, inputs, {means});
  chain.Add(tools.Reduce({Reducer::kMean, DType::kFloat32, Near(), moments}), {means}, {result});
}

Slot Normalization::AddResidual(const Toolkit& tools, Chain& chain, Slot input,
                                const Moments& from) const {
  const Slot far_means = TemporaryFloats(chain, {});
  const Slot residual = TemporaryFloats(chain, moments);
  const auto near = [&](Slot moment) { return Repeated(tools, chain, moment, Near()); };
  chain.Add(tools.Sum(formula::FarMean(), {moments, {}}), {from.mean, from.inverse}, {far_means});
  AddMean(tools, chain, tools.Sum(formula::FarDeviation(), {x, Near(), MeanToNear().Scale()}),
          {input, near(from.mean), near(from.inverse), far_means}, residual);
  return residual;
}

// This is the corrected two-pass algorithm.
Slot Normalization::AddMoments(const Toolkit& tools, Chain& chain, Slot input, Moments& to,
                               Slot deviation) const {
  const Slot variance = TemporaryFloats(chain, moments);
  AddMean(tools, chain, tools.Reduce(MeanToNear()), {input}, to.mean);
  AddMean(tools, chain, tools.Sum(formula::SquaredDeviation(), {x, Near(), MeanToNear().Scale()}),
          {input, Repeated(tools, chain, to.mean, Near())}, variance);
  chain.Add(tools.Map(formula::Deviations{.epsilon = epsilon}, moments), {variance}, {to.inverse});
  const Slot residual = to.residual.emplace(AddResidual(tools, chain, input, to));
  chain.Add(tools.Map(formula::CorrectedMoments{.epsilon = epsilon}, moments),
            {to.mean, residual, variance}, {to.mean, residual, variance, to.inverse, deviation});
  return variance;
}

void Normalization::AddForward(const Toolkit& tools, Chain& chain, Moments from) const {
  const Domain over_x = {x, Near(), parameters};
  const auto near = [&](Slot moment) { return Repeated(tools, chain, moment, Near()); };
  if (!from.residual) {
    return chain.Add(tools.Map(formula::FixedNormalized(), over_x),
                     {In(0), near(from.mean), near(from.inverse), In(1), In(2)}, {Out(0)});
  }
  chain.Add(tools.Map(formula::Normalized(), over_x),
            {In(0), near(from.mean), near(*from.residual), near(from.inverse), In(1), In(2)},
            {Out(0)});
}

// X is first summed to cells, whose elements share both a mean and a scale. All else is small then.
void Normalization::AddGradients(const Toolkit& tools, Chain& chain, Slot dy, Slot input,
                                 Slot scale, Moments from, Gradients to, bool fixed) const {
  // The forward pass keeps only the mean, so its residual is found again.
  const Slot residual = from.residual ? *from.residual
                        : fixed       ? TemporaryFloats(chain, moments)
                                      : AddResidual(tools, chain, input, from);
  if (fixed) chain.Add(tools.Zeros(moments.elements() * sizeof(float)), {}, {residual});

  const Shape cells = *BroadcastShape(moments, parameters);
  const Domain over_cells = {cells, moments, parameters};
  const std::vector shares = {TemporaryFloats(chain, cells), TemporaryFloats(chain, cells),
                              TemporaryFloats(chain, cells)};
  Slot sums = dy;
  if (cells == x) {
    chain.Add(tools.Map(formula::ElementShares(), over_cells),
              {dy, input, from.mean, residual, from.inverse, scale}, shares);
  } else {
    sums = TemporaryFloats(chain, cells);
    chain.Add(tools.Total(x, cells), {dy}, {sums});

    chain.Add(tools.Sum(formula::CenteredProduct(), {x, cells}),
              {dy, input, Repeated(tools, chain, from.mean, cells)}, {shares[0]});
    chain.Add(tools.Map(formula::NormShares(), over_cells),
              {sums, shares[0], residual, from.inverse, scale}, shares);
  }
  chain.Add(tools.Total(cells, parameters), {shares[0]}, {to.dscale});
  chain.Add(tools.Total(cells, parameters), {sums}, {to.dbias});

  const Domain over_x = {x, Near(), parameters};
  const auto near = [&](Slot moment) { return Repeated(tools, chain, moment, Near()); };
  if (fixed)
    return chain.Add(tools.Map(formula::FixedNormGradient(), over_x),
                     {dy, near(from.inverse), scale}, {to.dx});
  const Kernel mean =
      tools.Sum(formula::Scale{.scale = 1}, {cells, moments, 1.0 / std::max<double>(count(), 1)});
  const Slot level = TemporaryFloats(chain, moments);
  const Slot tilt = TemporaryFloats(chain, moments);
  chain.Add(mean, {shares[1]}, {level});
  chain.Add(mean, {shares[2]}, {tilt});
  chain.Add(tools.Map(formula::NormalizedGradient(), over_x),
            {dy, input, near(from.mean), near(residual), near(from.inverse), near(level),
             near(tilt), scale},
            {to.dx});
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
