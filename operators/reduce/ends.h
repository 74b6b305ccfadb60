// Sums, means and maxima over the first or the last axes. With lengths, only the first so many
// elements of each count.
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
    formula::Prefixes prefixes;

    bool OfIntegers() const {
      return reduction.dtype == DType::kInt32 || reduction.dtype == DType::kInt64;
    }
    // `work` gets the operator's input `lengths`, which may be absent, and then its first three.
    Kernel ForPrefixes(const Toolkit& tools, const LoopBody& work, int lengths) const {
      const auto explain = [most = prefixes.length](int64_t position, int64_t length) {
        Fail("length {} at position {} is not between 0 and {}", length, position, most);
      };
      const Loop loop = {result.elements(), prefixes.length, explain};
      return Rewired(tools.ForEach(work, loop), {In(lengths), In(0), In(1), In(2)}, {Out(0)});
    }
    template <template <class> class Body>
    LoopBody Typed() const {
      return kNumbers.Visit(reduction.dtype,
                            [&]<class T>(T) -> LoopBody { return Body<T>{prefixes}; });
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
    const Shape result = front ? x.shape.From(cut) : x.shape.Before(cut);
    if (lengths.present) RequireElements(lengths, result.elements(), "results");
    return {{reducer, x.dtype, {rows, columns}, front ? Shape{1, columns} : Shape{rows, 1}},
            result,
            {front ? rows : columns, front ? 1 : columns, front ? columns : 1, IndexTypeOf(lengths),
             reducer == Reducer::kMean}};
  }
};

template <Text kItsName, bool kItsFront, Reducer kItsReducer, Text kItsDoc>
struct ReduceEnd : Named<kItsName, EndArgs, kItsDoc> {
  static constexpr bool kFront = kItsFront;
  static constexpr Reducer kReducer = kItsReducer;

  void Describe(Schema& op) {
    if (kReducer == Reducer::kMax) {
      op.Input("X", kFloat32, "Any shape.");
    } else {
      op.Input("X", kNumbers, "Any shape. A mean of integers rounds toward zero.");
    }
    op.Output("Y", "X without those axes.");
    this->DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const EndArgs::Params params = this->Resolve(kFront, kReducer, io.input(0), io.input(1));
    io.SetOutput(0, params.reduction.dtype, params.result);
    if (io.input_count() == 1 && !(kReducer == Reducer::kMean && params.OfIntegers()))
      return ReduceRecipe(params.reduction);
    const LoopBody work = kReducer == Reducer::kMax ? formula::MaxOfPrefix{params.prefixes}
                                                    : params.Typed<formula::SumPrefix>();
    return {params.reduction.Flops(),
            [=](const Toolkit& tools) { return params.ForPrefixes(tools, work, 1); }};
  }
  static void Gradient(Backward& g) {
    std::vector<GradientBlob> inputs = {g.GradOut(0), g.In(0)};
    if (kReducer == Reducer::kMax) inputs.push_back(g.Out(0));
    if (g.input_count() == 2) inputs.push_back(g.In(1));
    g.Emit(kGradientName<ReduceEnd>, inputs, {g.GradIn(0)});
  }
};

template <class Forward>
struct ReduceEndGradient : EndArgs {
  static constexpr std::string_view kName = kGradientName<Forward>;
  static constexpr std::string_view kDoc = "Spreads dY over the elements that were reduced.";

  void Describe(Schema& op) {
    op.Input("dY", kNumbers, "The gradient of the result.");
    op.Input("X", kNumbers, "The forward input. A vector of int64 is read as its shape instead.")
        .ShapeOnly();
    op.Output("dX", "Shaped like X.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    auto [dy, x, lengths] = io.inputs<3>();
    if (x.dtype == DType::kInt64 && x.shape.rank() == 1) x.shape = Shape(io.ReadIntegers(1));
    x.dtype = dy.dtype;
    const Params params = Resolve(Forward::kFront, Forward::kReducer, x, lengths);
    RequireReduced(dy, params.reduction);
    io.SetOutput(0, x.dtype, x.shape);
    const bool whole_floats = !lengths.present && !params.OfIntegers();
    return {params.reduction.GradientFlops(), [=](const Toolkit& tools) {
              if (whole_floats) return tools.ReduceGradient(params.reduction);
              return params.ForPrefixes(tools, params.Typed<formula::SpreadOverPrefix>(), 2);
            }};
  }
};

template <class Forward>
struct EndMaxGradient : EndArgs {
  static constexpr std::string_view kName = kGradientName<Forward>;
  static constexpr std::string_view kDoc = "Gives all of dY to every element that is a maximum.";

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Input("X", kFloat32, "The forward input.");
    op.Input("Y", kFloat32, "The forward result.");
    op.Output("dX", "Shaped like X.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const Params params = Resolve(Forward::kFront, Reducer::kMax, io.input(1), io.input(3));
    for (const int i : {0, 2}) RequireReduced(io.input(i), params.reduction);
    io.SetOutput(0, DType::kFloat32, io.input(1).shape);
    return {params.reduction.GradientFlops(),
            [params, whole = io.input_count() == 3](const Toolkit& tools) {
              if (whole) return tools.ReduceGradient(params.reduction);
              return params.ForPrefixes(tools, formula::SelectInPrefix{params.prefixes}, 3);
            }};
  }
};

using FrontSum = ReduceEnd<"ReduceFrontSum", true, Reducer::kSum, "The sum over the first axes.">;
using FrontMean =
    ReduceEnd<"ReduceFrontMean", true, Reducer::kMean, "The mean over the first axes.">;
using FrontMax =
    ReduceEnd<"ReduceFrontMax", true, Reducer::kMax, "The maximum over the first axes.">;
using BackSum = ReduceEnd<"ReduceBackSum", false, Reducer::kSum, "The sum over the last axes.">;
using BackMean = ReduceEnd<"ReduceBackMean", false, Reducer::kMean, "The mean over the last axes.">;
using BackMax = ReduceEnd<"ReduceBackMax", false, Reducer::kMax, "The maximum over the last axes.">;

}  // namespace doppio::ops
