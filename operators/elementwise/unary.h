// The two operators of a function in functions.h.
#pragma once

#include "doppio/operators/elementwise/functions.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

template <class F>
struct UnaryGradient : Composed {
  static constexpr std::string_view kName = kGradientName<F>;
  static constexpr std::string_view kDoc = "dX = dY times the function's slope.";
  F f;

  void Describe(Schema& op) {
    for (const formula::Role role : F::kGradientInputs) {
      if (role == formula::kX) op.Input("X", kFloat32, "The forward input.");
      if (role == formula::kY) op.Input("Y", kFloat32, "The forward result.");
      if (role == formula::kDy) op.Input("dY", kFloat32, "The gradient of the result.");
    }
    auto dx = op.Output("dX", "Shaped like dY.");
    if (F::kGradientInputs.size() == 1) dx.InPlace({0});
    if (F::kGradientInputs.size() == 2) dx.InPlace({0, 1});
    if (F::kGradientInputs.size() == 3) dx.InPlace({0, 1, 2});
    f.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    Require(f.HasDerivative(),
            "alpha must not be negative, because the gradient is computed from Y");
    return MapRecipe(1, formula::GradientOf<F>{.f = f}, InferPointwise(io).shape);
  }
};

template <class F>
struct Unary : Composed {
  static constexpr std::string_view kName = F::kName;
  static constexpr std::string_view kDoc = F::kDoc;
  F f;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    f.Describe(op);
  }
  Recipe Infer(Specs& io) const { return MapRecipe(1, f, InferPointwise(io).shape); }
  static void Gradient(Backward& g) {
    const std::array by_role = {g.In(0), g.Out(0), g.GradOut(0)};
    std::vector<GradientBlob> inputs(F::kGradientInputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = by_role[F::kGradientInputs[i]];
    g.Emit(UnaryGradient<F>::kName, inputs, {g.GradIn(0)});
  }
};

using Relu = Unary<formula::Relu>;
using Clip = Unary<formula::Clip>;

}  // namespace doppio::ops
