// ReduceSum and its siblings, and SumElements.
#pragma once

#include "doppio/operators/recipe.h"
#include "doppio/operators/reduced_axes.h"

namespace doppio::ops {

class Reduce : public Composed {
 public:
  void Describe(Schema& op) {
    if (reducer_ == Reducer::kMean) {
      op.Input("X", kFloats, "Any shape.");
    } else {
      op.Input("X", kNumbers, "Any shape.");
    }
    op.Output("Y", "X with the axes reduced.");
    axes_.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    io.SetOutput(0, x.dtype, axes_.Result(x));
    return ReduceRecipe({reducer_, x.dtype, x.shape, axes_.Kept(x)});
  }
  void Gradient(Backward& g) const {
    const char* gradient = reducer_ == Reducer::kMax    ? "ReduceMaxGradient"
                           : reducer_ == Reducer::kMin  ? "ReduceMinGradient"
                           : reducer_ == Reducer::kMean ? "ReduceMeanGradient"
                                                        : "ReduceSumGradient";
    g.Emit(gradient, {g.GradOut(0), g.In(0), g.Out(0)}, {g.GradIn(0)});
  }

 protected:
  explicit Reduce(Reducer reducer) : reducer_(reducer) {}

 private:
  Reducer reducer_;
  ReducedAxes axes_;
};

class ReduceGradient : public Composed {
 public:
  void Describe(Schema& op) {
    const bool linear = reducer_ == Reducer::kSum || reducer_ == Reducer::kMean;
    op.Input("dY", kFloats, "The gradient of the result.");
    op.Input("X", kFloats, "The forward input.").ShapeOnly(linear);
    op.Input("Y", kFloats, "The forward result.").ShapeOnly(linear);
    op.Output("dX", "Shaped like X.");
    axes_.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [dy, x, y] = io.inputs<3>();
    const Reduction reduction = {reducer_, x.dtype, x.shape, axes_.Kept(x)};
    RequireReduced(dy, reduction);
    RequireReduced(y, reduction);
    io.SetOutput(0, x.dtype, x.shape);
    return {reduction.GradientFlops(),
            [=](const Toolkit& tools) { return tools.ReduceGradient(reduction); }};
  }

 protected:
  explicit ReduceGradient(Reducer reducer) : reducer_(reducer) {}

 private:
  Reducer reducer_;
  ReducedAxes axes_;
};

using ReduceSum = Named<"ReduceSum", With<Reduce, Reducer::kSum>, "The sum over some axes.">;
using ReduceMean = Named<"ReduceMean", With<Reduce, Reducer::kMean>,
                         "The mean over some axes. That of no elements is 0.">;
using ReduceMax = Named<"ReduceMax", With<Reduce, Reducer::kMax>,
                        "The maximum over some axes; NaN if any element is.">;
using ReduceMin = Named<"ReduceMin", With<Reduce, Reducer::kMin>,
                        "The minimum over some axes; NaN if any element is.">;
using ReduceSumGradient = Named<"ReduceSumGradient", With<ReduceGradient, Reducer::kSum>,
                                "Repeats dY along the reduced axes.">;
using ReduceMeanGradient = Named<"ReduceMeanGradient", With<ReduceGradient, Reducer::kMean>,
                                 "Spreads dY evenly along the reduced axes.">;
using ReduceMaxGradient = Named<"ReduceMaxGradient", With<ReduceGradient, Reducer::kMax>,
                                "Gives all of dY to every element that is a maximum.">;
using ReduceMinGradient = Named<"ReduceMinGradient", With<ReduceGradient, Reducer::kMin>,
                                "Gives all of dY to every element that is a minimum.">;

struct SumElements : Composed {
  static constexpr std::string_view kName = "SumElements";
  static constexpr std::string_view kDoc = "The sum, or the mean, of all elements.";
  bool average = false;

  void Describe(Schema& op) {
    op.Input("X", kFloats, "Any shape.");
    op.Output("Y", "A scalar.");
    op.Arg("average", average, "Whether to divide by the number of elements.");
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    io.SetOutput(0, x.dtype, {});
    return ReduceRecipe({average ? Reducer::kMean : Reducer::kSum, x.dtype, x.shape, {}});
  }
  static void Gradient(Backward& g) {
    g.Emit("SumElementsGradient", {g.In(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct SumElementsGradient : Composed {
  static constexpr std::string_view kName = "SumElementsGradient";
  static constexpr std::string_view kDoc = "Repeats dY, or spreads it evenly, over X's shape.";
  bool average = false;

  void Describe(Schema& op) {
    op.Input("X", kFloats, "The forward input.").ShapeOnly();
    op.Input("dY", kFloats, "One element.");
    op.Output("dX", "Shaped like X.");
    op.Arg("average", average, "As in the forward pass.");
  }
  Recipe Infer(Specs& io) const {
    const auto [x, dy] = io.inputs<2>();
    const Reduction reduction = {average ? Reducer::kMean : Reducer::kSum, x.dtype, x.shape, {}};
    RequireReduced(dy, reduction);
    io.SetOutput(0, x.dtype, x.shape);
    return {reduction.GradientFlops(), [=](const Toolkit& tools) {
              return Rewired(tools.ReduceGradient(reduction), {In(1)}, {Out(0)});
            }};
  }
};

struct AveragedLoss : SumElements {
  static constexpr std::string_view kName = "AveragedLoss";
  static constexpr std::string_view kDoc = "The mean of all elements.";
  AveragedLoss() { average = true; }
  static void Gradient(Backward& g) {
    g.Emit("AveragedLossGradient", {g.In(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct AveragedLossGradient : SumElementsGradient {
  static constexpr std::string_view kName = "AveragedLossGradient";
  static constexpr std::string_view kDoc = "Spreads dY evenly over X's shape.";
  AveragedLossGradient() { average = true; }
};

}  // namespace doppio::ops
