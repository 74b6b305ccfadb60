// Sums and means over the first or the last axes, perhaps of only so many elements each.
#include "doppio/operators/families.h"
#include "doppio/operators/reduce/reduce.h"
#include "doppio/operators/toolkit/recipe.h"

namespace doppio::ops {
namespace {

struct End {
  bool front;
  Reducer reducer;
  std::string_view name;
  std::string_view gradient;
  std::string_view doc;
};

constexpr End kFrontSum = {true, Reducer::kSum, "ReduceFrontSum", "ReduceFrontSumGradient",
                           "The sum over the first axes."};
constexpr End kFrontMean = {true, Reducer::kMean, "ReduceFrontMean", "ReduceFrontMeanGradient",
                            "The mean over the first axes."};
constexpr End kBackSum = {false, Reducer::kSum, "ReduceBackSum", "ReduceBackSumGradient",
                          "The sum over the last axes."};
constexpr End kBackMean = {false, Reducer::kMean, "ReduceBackMean", "ReduceBackMeanGradient",
                           "The mean over the last axes."};

struct EndArgs : Composed {
  int64_t num_reduce_dim = 1;

  struct Plan {
    Reduction reduction;
    Shape result;
    std::optional<body::Prefixes> prefixes;

    // The lengths are the first input of `work`.
    Kernel ForPrefixes(const Toolkit& tools, const Body& work) const {
      const auto explain = [most = prefixes->length](int64_t position, int64_t length) {
        Fail("length {} at position {} is not between 0 and {}", length, position, most);
      };
      return tools.ForEach(work, {result.elements(), prefixes->length, explain});
    }
  };

  void DescribeArgs(Schema& op) {
    op.OptionalInput("lengths", kIndices, "For each result, how many of its first elements count.");
    op.Arg("num_reduce_dim", num_reduce_dim, "The number of axes to reduce.").AtLeast(0);
  }

  Plan Resolve(const End& end, const InputSpec& x, const InputSpec& lengths) const {
    Require(num_reduce_dim <= x.shape.rank(), "{} does not have {} axes", x, num_reduce_dim);
    const auto cut = static_cast<int>(end.front ? num_reduce_dim : x.shape.rank() - num_reduce_dim);
    const int64_t rows = x.shape.Before(cut).elements();
    const int64_t columns = x.shape.From(cut).elements();
    Plan plan = {
        {end.reducer, x.dtype, {rows, columns}, end.front ? Shape{1, columns} : Shape{rows, 1}},
        end.front ? x.shape.From(cut) : x.shape.Before(cut)};
    Require(x.dtype == DType::kFloat32 ||
                (!lengths.present && (end.reducer == Reducer::kSum || x.dtype == DType::kFloat64)),
            "{} must be float32 here", x);
    if (!lengths.present) return plan;
    RequireElements(lengths, plan.result.elements(), "results");
    plan.prefixes = {end.front ? rows : columns, end.front ? 1 : columns, end.front ? columns : 1,
                     IndexTypeOf(lengths), end.reducer == Reducer::kMean};
    return plan;
  }
};

template <const End& kEnd>
struct ReduceEnd : EndArgs {
  static constexpr std::string_view kName = kEnd.name;
  static constexpr std::string_view kDoc = kEnd.doc;

  void Describe(Schema& op) {
    op.Input("X", kNumbers, "Of floats for a mean, and of float32 with `lengths`.");
    op.Output("Y", "X without those axes.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const Plan plan = Resolve(kEnd, io.input(0), io.input(1));
    io.SetOutput(0, plan.reduction.dtype, plan.result);
    return {plan.reduction.Flops(), [=](const Toolkit& tools) {
              if (!plan.prefixes) return tools.Reduce(plan.reduction);
              return Rewired(plan.ForPrefixes(tools, body::SumPrefix{*plan.prefixes}),
                             {In(1), In(0)}, {Out(0)});
            }};
  }
  static void Gradient(Backward& g) {
    std::vector<GradientBlob> inputs = {g.GradOut(0), g.In(0)};
    if (g.input_count() == 2) inputs.push_back(g.In(1));
    g.Emit(kEnd.gradient, inputs, {g.GradIn(0)});
  }
};

template <const End& kEnd>
struct ReduceEndGradient : EndArgs {
  static constexpr std::string_view kName = kEnd.gradient;
  static constexpr std::string_view kDoc = "Spreads dY over the elements that were reduced.";

  void Describe(Schema& op) {
    op.Input("dY", kFloats, "The gradient of the result.");
    op.Input("X", kFloats, "The forward input.").ShapeOnly();
    op.Output("dX", "Shaped like X.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [dy, x, lengths] = io.inputs<3>();
    const Plan plan = Resolve(kEnd, x, lengths);
    RequireReduced(dy, plan.reduction);
    io.SetOutput(0, x.dtype, x.shape);
    return {ReduceGradient::Flops(plan.reduction), [=](const Toolkit& tools) {
              if (!plan.prefixes) return tools.Spread(plan.reduction);
              return Rewired(plan.ForPrefixes(tools, body::SpreadOverPrefix{*plan.prefixes}),
                             {In(2), In(0)}, {Out(0)});
            }};
  }
};

}  // namespace

Family EndReductions() {
  return kFamily<ReduceEnd<kFrontSum>, ReduceEndGradient<kFrontSum>, ReduceEnd<kFrontMean>,
                 ReduceEndGradient<kFrontMean>, ReduceEnd<kBackSum>, ReduceEndGradient<kBackSum>,
                 ReduceEnd<kBackMean>, ReduceEndGradient<kBackMean>>;
}

}  // namespace doppio::ops
