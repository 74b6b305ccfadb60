// Caffe2's Moments, SumSqrElements, LpNorm and NormalizeL1.
#pragma once

#include "doppio/operators/norm/vector_norms.h"
#include "doppio/operators/reduced_axes.h"

namespace doppio::ops {

struct MeanAndVariance : Composed {
  static constexpr std::string_view kName = "Moments";
  static constexpr std::string_view kDoc = "The mean and the biased variance over some axes.";
  ReducedAxes axes;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Output("mean", "X with the axes reduced.");
    op.Output("variance", "Likewise.");
    axes.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const Reduction mean = {Reducer::kMean, x.dtype, x.shape, axes.Kept(x)};
    for (const int i : {0, 1}) io.SetOutput(i, x.dtype, axes.Result(x));
    return ChainRecipe("moments", PerElement(4, x.shape), [=](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Reduce(mean), {In(0)}, {Out(0)});
      chain.Add(tools.Sum(formula::SquaredDeviation(), {mean.from, mean.to, mean.Scale()}),
                {In(0), Out(0)}, {Out(1)});
    });
  }
  static void Gradient(Backward& g) {
    g.Emit("MomentsGradient", {g.GradOut(0), g.GradOut(1), g.In(0), g.Out(0)}, {g.GradIn(0)});
  }
};

struct MeanAndVarianceGradient : Composed {
  static constexpr std::string_view kName = "MomentsGradient";
  static constexpr std::string_view kDoc = "The gradient of Moments.";
  ReducedAxes axes;

  void Describe(Schema& op) {
    op.Input("dmean", kFloat32, "The gradient of the mean.");
    op.Input("dvariance", kFloat32, "That of the variance.");
    op.Input("X", kFloat32, "The forward input.");
    op.Input("mean", kFloat32, "That of the forward pass.");
    op.Output("dX", "Shaped like X.").InPlace({2});
    axes.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(2);
    const Reduction mean = {Reducer::kMean, x.dtype, x.shape, axes.Kept(x)};
    for (const int i : {0, 1, 3}) RequireReduced(io.input(i), mean);
    io.SetOutput(0, x.dtype, x.shape);
    return MapRecipe(4, formula::MomentsSlope{.scale = static_cast<float>(mean.Scale())},
                     {mean.from, mean.to});
  }
};

struct PowerSumArgs : Composed {
  bool average = false;

  void DescribeAverage(Schema& op) {
    op.Arg("average", average, "Whether to divide by the number of elements.");
  }
  Reduction TotalOf(const TensorSpec& x) const {
    return {average ? Reducer::kMean : Reducer::kSum, x.dtype, x.shape, {}};
  }
};

struct SumSqrElements : PowerSumArgs {
  static constexpr std::string_view kName = "SumSqrElements";
  static constexpr std::string_view kDoc = "The sum, or the mean, of the squares of all elements.";

  void Describe(Schema& op) {
    op.Input("X", kFloats, "Any shape.");
    op.Output("Y", "A scalar.");
    DescribeAverage(op);
  }
  Recipe Infer(Specs& io) const {
    const TensorSpec x = io.input(0);
    const Reduction total = TotalOf(x);
    io.SetOutput(0, x.dtype, {});
    if (x.dtype == DType::kFloat32)
      return SumRecipe(2, formula::Square(), {x.shape, {}, total.Scale()});
    return ChainRecipe("squares", PerElement(2, x.shape), [=](const Toolkit& tools, Chain& chain) {
      const Slot squares = chain.Temporary(x.bytes());
      chain.Add(tools.Combine(Arithmetic::kMul, {x.dtype, x.shape, x.shape, x.shape}),
                {In(0), In(0)}, {squares});
      chain.Add(tools.Reduce(total), {squares}, {Out(0)});
    });
  }
};

struct LpNormArgs : PowerSumArgs {
  int64_t p = 2;

  void DescribeArgs(Schema& op) {
    op.Arg("p", p, "The power.").Between(1, 2);
    DescribeAverage(op);
  }
};

struct LpNorm : LpNormArgs {
  static constexpr std::string_view kName = "LpNorm";
  static constexpr std::string_view kDoc =
      "The sum, or the mean, of |X| ^ p over all elements. No root is taken.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Output("Y", "[1].");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    io.SetOutput(0, x.dtype, {1});
    return SumRecipe(2, p == 1 ? AnyFormula(formula::Magnitude()) : formula::Square(),
                     {x.shape, {}, TotalOf(x).Scale()});
  }
  static void Gradient(Backward& g) {
    g.Emit("LpNormGradient", {g.In(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct LpNormGradient : LpNormArgs {
  static constexpr std::string_view kName = "LpNormGradient";
  static constexpr std::string_view kDoc = "The gradient of LpNorm, which at 0 is 0.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "The forward input.");
    op.Input("dY", kFloat32, "One element.");
    op.Output("dX", "Shaped like X.").InPlace({0});
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [x, dy] = io.inputs<2>();
    RequireScalar(dy);
    io.SetOutput(0, x.dtype, x.shape);
    const formula::PowerSumSlope slope = {.squares = p == 2,
                                          .scale = static_cast<float>(TotalOf(x).Scale())};
    return MapRecipe(1, slope, x.shape);
  }
};

struct NormalizeL1 : NormalizeArgs {
  static constexpr std::string_view kName = "NormalizeL1";
  static constexpr std::string_view kDoc =
      "Divides each vector by the sum of its magnitudes. One of zeros stays as it is.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "One or more axes.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    DescribeAxis(op);
  }
  Recipe Infer(Specs& io) const {
    const Summation sum = Resolve(io);
    return ChainRecipe("vectors", PerElement(3, sum.from), [=](const Toolkit& tools, Chain& chain) {
      const Slot norms = TemporaryFloats(chain, sum.to);
      chain.Add(tools.Sum(formula::Magnitude(), sum), {In(0)}, {norms});
      chain.Add(tools.Map(formula::OverNorm(), {sum.from, sum.to}), {In(0), norms}, {Out(0)});
    });
  }
  static void Gradient(Backward& g) {
    g.Emit("NormalizeL1Gradient", {g.In(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct NormalizeL1Gradient
    : Named<"NormalizeL1Gradient", NormalizeGradient, "The gradient of NormalizeL1."> {
  Recipe Infer(Specs& io) const {
    return WithSums(Resolve(io), formula::Magnitude(), formula::OverNormGradient());
  }
};

}  // namespace doppio::ops
