#include "doppio/operators/norm/normalization.h"

namespace doppio::ops {

Shape Normalization::RepeatedShape() const {
  const Shape cells = *BroadcastShape(moments, parameters);
  return cells != x && cells[x.rank() - 1] > 1 ? cells : moments;
}

Slot Normalization::Repeated(const Toolkit& tools, Chain& chain, Slot moment,
                             const Shape& shape) const {
  if (shape == moments) return moment;
  const Slot result = TemporaryFloats(chain, shape);
  chain.Add(tools.ReduceGradient({Reducer::kSum, DType::kFloat32, shape, moments}), {moment},
            {result});
  return result;
}

void Normalization::AddMean(const Toolkit& tools, Chain& chain, const Kernel& partial_mean,
                            const std::vector<Slot>& inputs, Slot result) const {
  if (RepeatedShape() == moments) return chain.Add(partial_mean, inputs, {result});
  const Slot means = TemporaryFloats(chain, RepeatedShape());
  chain.Add(partial_mean, inputs, {means});
  chain.Add(tools.Reduce({Reducer::kMean, DType::kFloat32, RepeatedShape(), moments}), {means},
            {result});
}

Slot Normalization::AddResidual(const Toolkit& tools, Chain& chain, Slot input,
                                const Moments& from) const {
  const Slot far_means = TemporaryFloats(chain, {});
  const Slot residual = TemporaryFloats(chain, moments);
  const auto repeated = [&](Slot moment) {
    return Repeated(tools, chain, moment, RepeatedShape());
  };
  chain.Add(tools.Sum(formula::FarMean(), {moments, {}}), {from.mean, from.inverse}, {far_means});
  AddMean(tools, chain,
          tools.Sum(formula::FarDeviation(), {x, RepeatedShape(), PartialMean().Scale()}),
          {input, repeated(from.mean), repeated(from.inverse), far_means}, residual);
  return residual;
}

// This is the corrected two-pass algorithm.
Slot Normalization::AddMoments(const Toolkit& tools, Chain& chain, Slot input, Moments& to,
                               Slot deviation) const {
  const Slot variance = TemporaryFloats(chain, moments);
  AddMean(tools, chain, tools.Reduce(PartialMean()), {input}, to.mean);
  AddMean(tools, chain,
          tools.Sum(formula::SquaredDeviation(), {x, RepeatedShape(), PartialMean().Scale()}),
          {input, Repeated(tools, chain, to.mean, RepeatedShape())}, variance);
  chain.Add(tools.Map(formula::Deviations{.epsilon = epsilon}, moments), {variance}, {to.inverse});
  const Slot residual = to.residual.emplace(AddResidual(tools, chain, input, to));
  chain.Add(tools.Map(formula::CorrectedMoments{.epsilon = epsilon}, moments),
            {to.mean, residual, variance}, {to.mean, residual, variance, to.inverse, deviation});
  return variance;
}

void Normalization::AddForward(const Toolkit& tools, Chain& chain, Moments from) const {
  const OperandShapes over_x = {x, RepeatedShape(), parameters};
  const auto repeated = [&](Slot moment) {
    return Repeated(tools, chain, moment, RepeatedShape());
  };
  if (!from.residual) {
    return chain.Add(tools.Map(formula::FixedNormalized(), over_x),
                     {In(0), repeated(from.mean), repeated(from.inverse), In(1), In(2)}, {Out(0)});
  }
  chain.Add(
      tools.Map(formula::Normalized(), over_x),
      {In(0), repeated(from.mean), repeated(*from.residual), repeated(from.inverse), In(1), In(2)},
      {Out(0)});
}

// X is first summed to *cells*, whose elements share both a mean and a scale. The rest of the work
// is on those, which are few.
void Normalization::AddGradients(const Toolkit& tools, Chain& chain, Slot dy, Slot input,
                                 Slot scale, Moments from, Gradients to, bool fixed) const {
  // The forward pass keeps only the mean, so its residual is found again.
  const Slot residual = from.residual ? *from.residual
                        : fixed       ? TemporaryFloats(chain, moments)
                                      : AddResidual(tools, chain, input, from);
  if (fixed) chain.Add(tools.Zeros(moments.elements() * sizeof(float)), {}, {residual});

  const Shape cells = *BroadcastShape(moments, parameters);
  const OperandShapes over_cells = {cells, moments, parameters};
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

  const OperandShapes over_x = {x, RepeatedShape(), parameters};
  const auto repeated = [&](Slot moment) {
    return Repeated(tools, chain, moment, RepeatedShape());
  };
  if (fixed)
    return chain.Add(tools.Map(formula::FixedNormGradient(), over_x),
                     {dy, repeated(from.inverse), scale}, {to.dx});
  const Kernel mean =
      tools.Sum(formula::Itself(), {cells, moments, 1.0 / std::max<double>(count(), 1)});
  const Slot mean_dy = TemporaryFloats(chain, moments);
  const Slot mean_dy_x = TemporaryFloats(chain, moments);
  chain.Add(mean, {shares[1]}, {mean_dy});
  chain.Add(mean, {shares[2]}, {mean_dy_x});
  chain.Add(tools.Map(formula::NormalizedGradient(), over_x),
            {dy, input, repeated(from.mean), repeated(residual), repeated(from.inverse),
             repeated(mean_dy), repeated(mean_dy_x), scale},
            {to.dx});
}

void RequireOnlyYDifferentiated(const Backward& g) {
  for (int i = 1; i < g.output_count(); ++i)
    Require(!g.HasGradOut(i),
            "only the first output has a gradient, but output {} is differentiated", i);
}

}  // namespace doppio::ops
