#include "doppio/operators/reduce/reduce.h"

#include <bitset>

namespace doppio::ops {
namespace {

std::string_view GradientName(Reducer reducer) {
  if (reducer == Reducer::kMax) return ReduceMaxGradient::kName;
  if (reducer == Reducer::kMin) return ReduceMinGradient::kName;
  return reducer == Reducer::kMean ? ReduceMeanGradient::kName : ReduceSumGradient::kName;
}

}  // namespace

void ReducedAxes::Describe(Schema& op) {
  op.Arg("axes", axes, "The axes to reduce, in any order; all if absent.");
  op.Arg("keepdims", keepdims, "Whether the reduced axes stay, with size 1.");
}

Shape ReducedAxes::Reduced(const InputSpec& x, bool keep) const {
  std::bitset<Shape::kMaxRank> reduced;
  for (const int64_t axis : axes) {
    Require(!reduced[x.Axis(axis)], "axes names axis {} twice", x.Axis(axis));
    reduced.set(x.Axis(axis));
  }
  Shape result;
  for (int i = 0; i < x.shape.rank(); ++i) {
    if (!axes.empty() && !reduced[i]) {
      result = result.Append({x.shape[i]});
    } else if (keep) {
      result = result.Append({1});
    }
  }
  return result;
}

void RequireReduced(const InputSpec& input, const Reduction& reduction) {
  Require(input.dtype == reduction.dtype && input.shape.elements() == reduction.to.elements(),
          "{} does not match the reduction's result, {}{}", input, reduction.dtype, reduction.to);
}

void Reduce::Describe(Schema& op) {
  if (reducer_ == Reducer::kMean) {
    op.Input("X", kFloats, "Any shape.");
  } else {
    op.Input("X", kNumbers, "Any shape.");
  }
  op.Output("Y", "X with the axes reduced.");
  axes_.Describe(op);
}

Reduction Reduce::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  io.SetOutput(0, x.dtype, axes_.Result(x));
  return {reducer_, x.dtype, x.shape, axes_.Kept(x)};
}

void Reduce::Gradient(Backward& g) const {
  g.Emit(GradientName(reducer_), {g.GradOut(0), g.In(0), g.Out(0)}, {g.GradIn(0)});
}

void ReduceGradient::Describe(Schema& op) {
  const bool linear = reducer_ == Reducer::kSum || reducer_ == Reducer::kMean;
  op.Input("dY", kFloats, "The gradient of the result.");
  op.Input("X", kFloats, "The forward input.").ShapeOnly(linear);
  op.Input("Y", kFloats, "The forward result.").ShapeOnly(linear);
  op.Output("dX", "Shaped like X.");
  axes_.Describe(op);
}

Reduction ReduceGradient::Infer(Specs& io) const {
  const auto [dy, x, y] = io.inputs<3>();
  const Reduction reduction = {reducer_, x.dtype, x.shape, axes_.Kept(x)};
  RequireReduced(dy, reduction);
  RequireReduced(y, reduction);
  io.SetOutput(0, x.dtype, x.shape);
  return reduction;
}

// A comparison for each element, or a division for each mean.
double ReduceGradient::Flops(const Reduction& plan) {
  if (plan.IsExtreme()) return static_cast<double>(plan.from.elements());
  return plan.Scale() != 1 ? static_cast<double>(plan.to.elements()) : 0;
}

void SumElements::Describe(Schema& op) {
  op.Input("X", kFloats, "Any shape.");
  op.Output("Y", "A scalar.");
  op.Arg("average", average, "Whether to divide by the number of elements.");
}

Reduction SumElements::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  io.SetOutput(0, x.dtype, {});
  return {average ? Reducer::kMean : Reducer::kSum, x.dtype, x.shape, {}};
}

void SumElementsGradient::Describe(Schema& op) {
  op.Input("X", kFloats, "The forward input.").ShapeOnly();
  op.Input("dY", kFloats, "One element.");
  op.Output("dX", "Shaped like X.");
  op.Arg("average", average, "As in the forward pass.");
}

Reduction SumElementsGradient::Infer(Specs& io) const {
  const auto [x, dy] = io.inputs<2>();
  const Reduction reduction = {average ? Reducer::kMean : Reducer::kSum, x.dtype, x.shape, {}};
  RequireReduced(dy, reduction);
  io.SetOutput(0, x.dtype, x.shape);
  return reduction;
}

}  // namespace doppio::ops
