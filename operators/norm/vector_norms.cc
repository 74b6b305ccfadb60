// Division by the length of a vector: Normalize, and the gradient of LRN.
#include "doppio/operators/elementwise/pointwise.h"
#include "doppio/operators/families.h"
#include "doppio/operators/norm/lrn.h"
#include "doppio/operators/pool/pool.h"
#include "doppio/operators/toolkit/recipe.h"

namespace doppio::ops {
namespace {

struct NormalizeArgs : Composed {
  int64_t axis = -1;

  void DescribeAxis(Schema& op) { op.Arg("axis", axis, "The one that the vectors lie along."); }
  Summation Resolve(Specs& io) const {
    const Shape x = InferPointwise(io).shape;
    return {x, x.With(io.input(0).Axis(axis), 1)};
  }
};

struct Normalize : NormalizeArgs {
  static constexpr std::string_view kName = "Normalize";
  static constexpr std::string_view kDoc =
      "Divides each vector by its length, or by 1e-12 if that is more.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "One or more axes.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    DescribeAxis(op);
  }
  Recipe Infer(Specs& io) const {
    const Summation sum = Resolve(io);
    return {PerElement(3, sum.from), [=](const Toolkit& tools) {
              Chain chain;
              const Slot squares = TemporaryFloats(chain, sum.to);
              chain.Add(tools.Sum(formula::Sqr(), sum), {In(0)}, {squares});
              chain.Add(tools.Map(formula::OverLength(), {sum.from, sum.to}), {In(0), squares},
                        {Out(0)});
              return chain.Finish("vectors");
            }};
  }
  static void Gradient(Backward& g) {
    g.Emit("NormalizeGradient", {g.In(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct NormalizeGradient : NormalizeArgs {
  static constexpr std::string_view kName = "NormalizeGradient";
  static constexpr std::string_view kDoc = "The gradient of Normalize.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "The forward input.");
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Output("dX", "Shaped like X.").InPlace({0, 1});
    DescribeAxis(op);
  }
  Recipe Infer(Specs& io) const {
    const Summation sum = Resolve(io);
    return {PerElement(7, sum.from), [=](const Toolkit& tools) {
              Chain chain;
              const Slot squares = TemporaryFloats(chain, sum.to);
              const Slot products = TemporaryFloats(chain, sum.to);
              chain.Add(tools.Sum(formula::Sqr(), sum), {In(0)}, {squares});
              chain.Add(tools.Sum(formula::Product(), sum), {In(0), In(1)}, {products});
              chain.Add(tools.Map(formula::OverLengthGradient(), {sum.from, sum.to}),
                        {In(0), In(1), squares, products}, {Out(0)});
              return chain.Finish("vectors");
            }};
  }
};

// The mean over the channels around each element is a pooling along them.
Pooling NearbyChannels(const LRN::Plan& plan) {
  const int64_t channels = plan.x.channels;
  const Extent extent = {channels, channels, 2 * plan.reach + 1, 1, 1, plan.reach, plan.reach};
  return {{/*channels_last=*/true, plan.x.outer, plan.x.inner, {extent}},
          /*max=*/false,
          /*count_include_pad=*/true};
}

struct LRNGradient : Composed {
  static constexpr std::string_view kName = "LRNGradient";
  static constexpr std::string_view kDoc = "The gradient of LRN.";
  LRN lrn;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "The forward input.");
    op.Input("Y", kFloat32, "The forward result.").ShapeOnly();
    op.Input("dY", kFloat32, "Its gradient.");
    op.Output("dX", "Shaped like X.").InPlace({0, 2});
    lrn.DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const Shape x = InferPointwise(io).shape;
    const LRN::Plan plan = lrn.Infer(io);
    return {2 * LRN::Flops(plan), [=](const Toolkit& tools) {
              Chain chain;
              const Slot ratio = TemporaryFloats(chain, x);
              const Slot scale = TemporaryFloats(chain, x);
              const Slot nearby = TemporaryFloats(chain, x);
              const float factor =
                  2 * plan.beta * plan.weight * static_cast<float>(2 * plan.reach + 1);
              chain.Add(tools.Of<LRN>(plan), {In(0)}, {ratio, scale});
              chain.Add(tools.Map(formula::LrnRatio(), x), {In(2), ratio, scale}, {ratio});
              chain.Add(tools.Of<AveragePool>(NearbyChannels(plan)), {ratio}, {nearby});
              chain.Add(tools.Map(formula::LrnGradient{.beta = plan.beta, .factor = factor}, x),
                        {In(2), In(0), scale, nearby}, {Out(0)});
              return chain.Finish("windows");
            }};
  }
};

}  // namespace

Family VectorNormalizations() { return kFamily<Normalize, NormalizeGradient, LRNGradient>; }

}  // namespace doppio::ops
