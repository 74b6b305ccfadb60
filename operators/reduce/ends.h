// Sums and means over the first or the last axes. With lengths, only the first so many elements of
// each count.
#pragma once

#include "doppio/operators/recipe.h"
#include "doppio/operators/reduce/prefix_loops.h"
#include "doppio/operators/reduced_axes.h"

namespace doppio::ops {

struct EndArgs : Composed {
  int64_t num_reduce_dim = 1;

  struct Params {
    Reduction reduction;
    Shape result;
    std::optional<formula::Prefixes> prefixes;

    // `work` gets the operator's input `lengths`, and then its first.
    Kernel ForPrefixes(const Toolkit& tools, const LoopBody& work, int lengths) const {
      const auto explain = [most = prefixes->length](int64_t position, int64_t length) {
        Fail("length {} at position {} is not between 0 and {}", length, position, most);
      };
      const Loop loop = {result.elements(), prefixes->length, explain};
      return Rewired(tools.ForEach(work, loop), {In(lengths), In(0)}, {Out(0)});
    }
  };

  void DescribeArgs(Schema& op) {
    op.OptionalInput("lengths", kIndices, "For each result, how many of its first elements count.");
    op.Arg("num_reduce_dim", num_reduce_dim, "The number of axes to reduce.").AtLeast(0);
  }

  Params Resolve(bool front, Reducer reducer, const InputSpec& x, const InputSpec& lengths) const {
    Require(num_reduce_dim <= x.shape.rank(), "{} does not have {} axes", x, num_reduce_dim);
    const auto cut = static_cast<int>(front ? num_reduce_dim : x.shape.rank() - num_reduce_dim);
    const int64_t rows = x.shape.Before(cut).elements();
    const int64_t columns = x.shape.From(cut).elements();
    Params params = {
        {reducer, x.dtype, {rows, columns}, front ? Shape{1, columns} : Shape{rows, 1}},
        front ? x.shape.From(cut) : x.shape.Before(cut)};
    Require(x.dtype == DType::kFloat32 ||
                (!lengths.present && (reducer == Reducer::kSum || x.dtype == DType::kFloat64)),
            "{} must be float32 with lengths, and of floats for a mean", x);
    if (!lengths.present) return params;
    RequireElements(lengths, params.result.elements(), "results");
    params.prefixes = {front ? rows : columns, front ? 1 : columns, front ? columns : 1,
                       IndexTypeOf(lengths), reducer == Reducer::kMean};
    return params;
  }
};

template <Text kItsName, bool kItsFront, Reducer kItsReducer, Text kItsDoc>
struct ReduceEnd : Named<kItsName, EndArgs, kItsDoc> {
  static constexpr bool kFront = kItsFront;
  static constexpr Reducer kReducer = kItsReducer;

  void Describe(Schema& op) {
    op.Input("X", kNumbers, "Of floats for a mean, and of float32 with `lengths`.");
    op.Output("Y", "X without those axes.");
    this->DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const EndArgs::Params params = this->Resolve(kFront, kReducer, io.input(0), io.input(1));
    io.SetOutput(0, params.reduction.dtype, params.result);
    return {params.reduction.Flops(), [=](const Toolkit& tools) {
              if (!params.prefixes) return tools.Reduce(params.reduction);
              return params.ForPrefixes(tools, formula::SumPrefix{*params.prefixes}, 1);
            }};
  }
  static void Gradient(Backward& g) {
    std::vector<GradientBlob> inputs = {g.GradOut(0), g.In(0)};
    if (g.input_count() == 2) inputs.push_back(g.In(1));
    g.Emit(kGradientName<ReduceEnd>, inputs, {g.GradIn(0)});
  }
};

template <class Forward>
struct ReduceEndGradient : EndArgs {
  static constexpr std::string_view kName = kGradientName<Forward>;
  static constexpr std::string_view kDoc = "Spreads dY over the elements that were reduced.";

  void Describe(Schema& op) {
    op.Input("dY", kFloats, "The gradient of the result.");
    op.Input("X", kFloats, "The forward input.").ShapeOnly();
    op.Output("dX", "Shaped like X.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [dy, x, lengths] = io.inputs<3>();
    const Params params = Resolve(Forward::kFront, Forward::kReducer, x, lengths);
    RequireReduced(dy, params.reduction);
    io.SetOutput(0, x.dtype, x.shape);
    return {params.reduction.GradientFlops(), [=](const Toolkit& tools) {
              if (!params.prefixes) return tools.ReduceGradient(params.reduction);
              return params.ForPrefixes(tools, formula::SpreadOverPrefix{*params.prefixes}, 2);
            }};
  }
};

using FrontSum = ReduceEnd<"ReduceFrontSum", true, Reducer::kSum, "The sum over the first axes.">;
using FrontMean =
    ReduceEnd<"ReduceFrontMean", true, Reducer::kMean, "The mean over the first axes.">;
using BackSum = ReduceEnd<"ReduceBackSum", false, Reducer::kSum, "The sum over the last axes.">;
using BackMean = ReduceEnd<"ReduceBackMean", false, Reducer::kMean, "The mean over the last axes.">;

}  // namespace doppio::ops
