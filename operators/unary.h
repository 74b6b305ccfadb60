// The two operators of a function that is declared as function.h says.
#pragma once

#include "doppio/operators/function.h"
#include "doppio/operators/loop_recipe.h"

namespace doppio::ops {

template <class F>
inline constexpr auto kTypesOf =
    []<class... T>(List<T...>) { return TypeList<float, T...>(); }(typename F::ScalarTypes());

// Maps `vectors` over float32, and runs the loop Scalar<F, T> for any other type.
template <template <class, class> class Scalar, class F>
Recipe FunctionRecipe(const F& f, const AnyFormula& vectors, const TensorSpec& x) {
  return kTypesOf<F>.Visit(x.dtype, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      return MapRecipe(1, vectors, x.shape);
    } else {
      return LoopRecipe(1, Scalar<F, T>{f}, x.shape);
    }
  });
}

template <class F>
struct UnaryGradient : Composed {
  static constexpr std::string_view kName = kGradientName<F>;
  static constexpr std::string_view kDoc = "dX = dY times the function's slope.";
  F f;

  void Describe(Schema& op) {
    for (const formula::Role role : F::kGradientInputs) {
      if (role == formula::kX) op.Input("X", kTypesOf<F>, "The forward input.");
      if (role == formula::kY) op.Input("Y", kTypesOf<F>, "The forward result.");
      if (role == formula::kDy) op.Input("dY", kTypesOf<F>, "The gradient of the result.");
    }
    auto dx = op.Output("dX", "Shaped like dY.");
    if (F::kGradientInputs.size() == 1) dx.InPlace({0});
    if (F::kGradientInputs.size() == 2) dx.InPlace({0, 1});
    if (F::kGradientInputs.size() == 3) dx.InPlace({0, 1, 2});
    f.Describe(op);
  }
  Recipe Infer(Specs& io) const { return RecipeFor(InferPointwise(io)); }
  Recipe RecipeFor(const TensorSpec& dx) const {
    Require(f.HasDerivative(),
            "alpha must not be negative, because the gradient is computed from Y");
    return FunctionRecipe<formula::ScalarSlope>(f, formula::GradientOf<F>{.f = f}, dx);
  }
};

template <class F>
struct Unary : Composed {
  static constexpr std::string_view kName = F::kName;
  static constexpr std::string_view kDoc = F::kDoc;
  F f;

  void Describe(Schema& op) {
    op.Input("X", kTypesOf<F>, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    f.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    return FunctionRecipe<formula::ScalarValue>(f, f, InferPointwise(io));
  }
  static void Gradient(Backward& g) {
    const std::array by_role = {g.In(0), g.Out(0), g.GradOut(0)};
    std::vector<GradientBlob> inputs(F::kGradientInputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = by_role[F::kGradientInputs[i]];
    g.Emit(UnaryGradient<F>::kName, inputs, {g.GradIn(0)});
  }
};

}  // namespace doppio::ops
