// RMSNorm: LayerNorm without the mean.
#pragma once

#include "doppio/operators/norm/formulas.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct RMSNorm : Composed {
  static constexpr std::string_view kName = "RMSNorm";
  static constexpr std::string_view kDoc =
      "Divides each row by its root mean square, and then scales and shifts it.";
  int64_t axis = 1;
  float eps = 0;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "One or more axes.");
    op.OptionalInput("gamma", kFloat32, "A factor for each element of a row.");
    op.OptionalInput("beta", kFloat32, "A term for each.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.OptionalOutput("rrms", "1 / sqrt(mean square + eps), with the axes before `axis`.");
    op.Arg("axis", axis, "The axes from this one on form one row together.");
    op.Arg("eps", eps, "Added to the mean square.");
  }

  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const auto [rows, columns] = x.AsMatrix(axis);
    for (int i = 1; i < io.input_count(); ++i) RequireElements(io.input(i), columns, "columns");
    io.SetOutput(0, x.dtype, x.shape);
    io.SetOutput(1, x.dtype, x.shape.Before(x.Axis(axis)));
    const auto links = [all = Shape{rows, columns}, epsilon = eps, inputs = io.input_count(),
                        outputs = io.output_count()](const Toolkit& tools, Chain& chain) {
      const Shape column = all.With(1, 1);
      const auto combine = [&](Arithmetic arithmetic, Slot a, Slot b, const Shape& b_shape) {
        chain.Add(tools.Combine(arithmetic, {DType::kFloat32, all, b_shape, all}), {a, b},
                  {Out(0)});
      };
      const Slot inverse = outputs > 1 ? Out(1) : TemporaryFloats(chain, column);
      chain.Add(tools.Sum(formula::Square(), {all, column, 1 / static_cast<double>(all[1])}),
                {In(0)}, {inverse});
      chain.Add(tools.Map(formula::Deviations{.epsilon = epsilon}, column), {inverse}, {inverse});
      if (all.elements() == 0) return;
      combine(Arithmetic::kMul, In(0), inverse, column);
      if (inputs > 1) combine(Arithmetic::kMul, Out(0), In(1), all.From(1));
      if (inputs > 2) combine(Arithmetic::kAdd, Out(0), In(2), all.From(1));
    };
    return ChainRecipe("moments", PerElement(2 + io.input_count(), x.shape), links);
  }
};

}  // namespace doppio::ops
