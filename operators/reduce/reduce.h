// ReduceSum and its siblings, and SumElements.
#pragma once

#include "doppio/operators/recipe.h"
#include "doppio/operators/reduce/fold_loops.h"
#include "doppio/operators/reduced_axes.h"

namespace doppio::ops {

template <Reducer kReducer>
struct Reduce : Composed {
  ReducedAxes axes;
  bool infinite_if_empty = false;

  void Describe(Schema& op) {
    if (kReducer == Reducer::kMean) {
      op.Input("X", kFloats, "Any shape.");
    } else {
      op.Input("X", kNumbers, "Any shape.");
    }
    op.Output("Y", "X with the axes reduced.");
    axes.DescribeWithInput(op);
    if (kReducer == Reducer::kMax || kReducer == Reducer::kMin) {
      op.Arg("infinite_if_empty", infinite_if_empty,
             "No floats at all give an infinity, and not the last finite number.");
    }
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const ReducedAxes chosen = axes.WithInput(io);
    const Shape kept = chosen.Kept(x);
    io.SetOutput(0, x.dtype, chosen.Result(x));
    if (!infinite_if_empty || x.shape.elements() > 0)
      return ReduceRecipe({kReducer, x.dtype, x.shape, kept});
    const LoopBody fill = kNumbers.Visit(x.dtype, []<class T>(T) -> LoopBody {
      return formula::SetTo<T>{MinMaxOf<T, kReducer == Reducer::kMax>::kIdentity};
    });
    return {0, [=](const Toolkit& tools) { return tools.ForEach(fill, {kept.elements()}); }};
  }
  void Gradient(Backward& g) const {
    Require(g.input_count() == 1 && !axes.noop_with_empty_axes && !infinite_if_empty,
            "there is no gradient with the input axes, noop_with_empty_axes or infinite_if_empty");
    const char* gradient = kReducer == Reducer::kMax    ? "ReduceMaxGradient"
                           : kReducer == Reducer::kMin  ? "ReduceMinGradient"
                           : kReducer == Reducer::kMean ? "ReduceMeanGradient"
                                                        : "ReduceSumGradient";
    g.Emit(gradient, {g.GradOut(0), g.In(0), g.Out(0)}, {g.GradIn(0)});
  }
};

template <Reducer kReducer>
struct ReduceGradient : Composed {
  ReducedAxes axes;

  void Describe(Schema& op) {
    const bool linear = kReducer == Reducer::kSum || kReducer == Reducer::kMean;
    op.Input("dY", kFloats, "The gradient of the result.");
    op.Input("X", kFloats, "The forward input.").ShapeOnly(linear);
    op.Input("Y", kFloats, "The forward result.").ShapeOnly(linear);
    op.Output("dX", "Shaped like X.");
    axes.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [dy, x, y] = io.inputs<3>();
    const Reduction reduction = {kReducer, x.dtype, x.shape, axes.Kept(x)};
    RequireReduced(dy, reduction);
    RequireReduced(y, reduction);
    io.SetOutput(0, x.dtype, x.shape);
    return {reduction.GradientFlops(),
            [=](const Toolkit& tools) { return tools.ReduceGradient(reduction); }};
  }
};

using ReduceSum = Named<"ReduceSum", Reduce<Reducer::kSum>, "The sum over some axes.">;
using ReduceMean = Named<"ReduceMean", Reduce<Reducer::kMean>,
                         "The mean over some axes. That of no elements is 0.">;
using ReduceMax =
    Named<"ReduceMax", Reduce<Reducer::kMax>, "The maximum over some axes; NaN if any element is.">;
using ReduceMin =
    Named<"ReduceMin", Reduce<Reducer::kMin>, "The minimum over some axes; NaN if any element is.">;
using ReduceSumGradient =
    Named<"ReduceSumGradient", ReduceGradient<Reducer::kSum>, "Repeats dY along the reduced axes.">;
using ReduceMeanGradient = Named<"ReduceMeanGradient", ReduceGradient<Reducer::kMean>,
                                 "Spreads dY evenly along the reduced axes.">;
using ReduceMaxGradient = Named<"ReduceMaxGradient", ReduceGradient<Reducer::kMax>,
                                "Gives all of dY to every element that is a maximum.">;
using ReduceMinGradient = Named<"ReduceMinGradient", ReduceGradient<Reducer::kMin>,
                                "Gives all of dY to every element that is a minimum.">;

// AveragedLoss is SumElements with average=1 as its default.
template <bool kAverage>
struct ReduceAll : Composed {
  bool average = kAverage;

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
    g.Emit(kAverage ? "AveragedLossGradient" : "SumElementsGradient", {g.In(0), g.GradOut(0)},
           {g.GradIn(0)});
  }
};

template <bool kAverage>
struct ReduceAllGradient : Composed {
  bool average = kAverage;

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

struct SumElementsInt : Named<"SumElementsInt", Composed, "The sum of all elements."> {
  static void Describe(Schema& op) {
    op.Input("X", kIndices, "Any shape.");
    op.Output("Y", "A scalar.");
  }
  static Recipe Infer(Specs& io) { return ReduceAll<false>().Infer(io); }
};

using SumElements =
    Named<"SumElements", ReduceAll<false>, "The sum, or the mean, of all elements.">;
using AveragedLoss = Named<"AveragedLoss", ReduceAll<true>, "The mean of all elements.">;
using SumElementsGradient = Named<"SumElementsGradient", ReduceAllGradient<false>,
                                  "Repeats dY, or spreads it evenly, over X's shape.">;
using AveragedLossGradient =
    Named<"AveragedLossGradient", ReduceAllGradient<true>, "Spreads dY evenly over X's shape.">;

}  // namespace doppio::ops
