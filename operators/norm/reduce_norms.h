// ReduceL1 and ReduceL2.
#pragma once

#include "doppio/operators/norm/formulas.h"
#include "doppio/operators/recipe.h"
#include "doppio/operators/reduced_axes.h"

namespace doppio::ops {

template <int kOrder>
struct NormGradient : Composed {
  static constexpr std::string_view kName = kOrder == 1 ? "ReduceL1Gradient" : "ReduceL2Gradient";
  static constexpr std::string_view kDoc = "The gradient of the norm, which at 0 is 0.";
  ReducedAxes axes;

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Input("X", kFloat32, "The forward input.");
    op.Input("Y", kFloat32, "The forward result.").ShapeOnly(kOrder == 1);
    op.Output("dX", "Shaped like X.").InPlace({1});
    axes.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(1);
    const OperandShapes domain = {x.shape, axes.Kept(x)};
    for (const int i : {0, 2})
      RequireReduced(io.input(i), {Reducer::kSum, x.dtype, domain.full, domain.b});
    io.SetOutput(0, x.dtype, x.shape);
    return MapRecipe(
        kOrder, kOrder == 1 ? AnyFormula(formula::L1Gradient()) : formula::L2Gradient(), domain);
  }
};

template <int kOrder>
struct Norm : Composed {
  static constexpr std::string_view kName = kOrder == 1 ? "ReduceL1" : "ReduceL2";
  static constexpr std::string_view kDoc = kOrder == 1
                                               ? "The sum of |X| over some axes."
                                               : "The root of the sum of X ^ 2 over some axes.";
  ReducedAxes axes;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Output("Y", "X with the axes reduced.");
    axes.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const Summation sum = {x.shape, axes.Kept(x)};
    io.SetOutput(0, x.dtype, axes.Result(x));
    if (kOrder == 1) return SumRecipe(2, formula::Magnitude(), sum);
    return {PerElement(2, x.shape), [=](const Toolkit& tools) {
              const Kernel squares = tools.Sum(formula::Square(), sum);
              Chain chain;
              chain.Add(squares, {In(0)}, {Out(0)});
              chain.Add(tools.Map(formula::SquareRoot(), sum.to), {Out(0)}, {Out(0)});
              return chain.Finish(squares.name);
            }};
  }
  static void Gradient(Backward& g) {
    g.Emit(NormGradient<kOrder>::kName, {g.GradOut(0), g.In(0), g.Out(0)}, {g.GradIn(0)});
  }
};

}  // namespace doppio::ops
