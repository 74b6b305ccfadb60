// Normalize, which divides each vector by its length.
#pragma once

#include "doppio/operators/norm/formulas.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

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
    return ChainRecipe("vectors", PerElement(3, sum.from), [=](const Toolkit& tools, Chain& chain) {
      const Slot squares = TemporaryFloats(chain, sum.to);
      chain.Add(tools.Sum(formula::Square(), sum), {In(0)}, {squares});
      chain.Add(tools.Map(formula::OverLength(), {sum.from, sum.to}), {In(0), squares}, {Out(0)});
    });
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
    return WithSums(Resolve(io), formula::Square(), formula::OverLengthGradient());
  }
  // `slope` reads X, dY, and the sums of `term` and of X * dY.
  static Recipe WithSums(const Summation& sum, const AnyFormula& term, const AnyFormula& slope) {
    return ChainRecipe("vectors", PerElement(7, sum.from), [=](const Toolkit& tools, Chain& chain) {
      // A vector of one element becomes 1 or -1. The formula would leave its rounding errors.
      if (sum.from == sum.to)
        return chain.Add(tools.Zeros(sum.from.elements() * sizeof(float)), {}, {Out(0)});
      const Slot terms = TemporaryFloats(chain, sum.to);
      const Slot products = TemporaryFloats(chain, sum.to);
      chain.Add(tools.Sum(term, sum), {In(0)}, {terms});
      chain.Add(tools.Sum(formula::Product(), sum), {In(0), In(1)}, {products});
      chain.Add(tools.Map(slope, {sum.from, sum.to}), {In(0), In(1), terms, products}, {Out(0)});
    });
  }
};

}  // namespace doppio::ops
