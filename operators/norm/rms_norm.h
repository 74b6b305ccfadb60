// RMSNorm: LayerNorm without the mean.
#pragma once

#include "doppio/operators/norm/float64.h"
#include "doppio/operators/norm/normalization.h"

namespace doppio::ops {

struct RMSNorm : Composed {
  static constexpr std::string_view kName = "RMSNorm";
  static constexpr std::string_view kDoc =
      "Divides each row by its root mean square, and then scales and shifts it.";
  int64_t axis = 1;
  float eps = 0;

  void Describe(Schema& op) {
    op.Input("X", kFloats, "One or more axes.");
    op.OptionalInput("gamma", kFloats, "A factor for each element of a row.");
    op.OptionalInput("beta", kFloats, "A term for each.");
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
    const double flops = PerElement(2 + io.input_count(), x.shape);
    if (AllAreFloat64(io)) {
      return Float64NormRecipe(flops, {rows, columns, /*centered=*/false, eps},
                               {Out(0), Chain::None(), Out(1)});
    }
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
    return ChainRecipe("moments", flops, links);
  }
  static void Gradient(Backward& g) {
    RequireOnlyYDifferentiated(g);
    Require(g.input_count() > 1, "the gradient needs the input gamma");
    g.Emit("RMSNormGradient", {g.GradOut(0), g.In(0), g.In(1), g.SavedOut(1, "rrms")},
           {g.GradIn(0), g.GradIn(1), g.input_count() == 3 ? g.GradIn(2) : g.Temporary(0)});
  }
};

struct RMSNormGradient : Composed {
  static constexpr std::string_view kName = "RMSNormGradient";
  static constexpr std::string_view kDoc = "The gradients of RMSNorm.";
  int64_t axis = 1;

  void Describe(Schema& op) {
    op.Input("dY", kFloats, "The gradient of the result.");
    op.Input("X", kFloats, "The forward input.");
    op.Input("gamma", kFloats, "The forward factors.");
    op.Input("rrms", kFloats, "That of the forward pass.");
    op.Output("dX", "Shaped like X.");
    op.Output("dgamma", "Shaped like gamma.");
    op.Output("dbeta", "Likewise.");
    op.Arg("axis", axis, "As in the forward pass.");
  }

  Recipe Infer(Specs& io) const {
    const auto [dy, x, gamma, rrms] = io.inputs<4>();
    const auto [rows, columns] = x.AsMatrix(axis);
    RequireSpec(dy, x);
    RequireElements(gamma, columns, "columns");
    RequireElements(rrms, rows, "rows");
    io.SetOutput(0, x.dtype, x.shape);
    for (const int i : {1, 2}) io.SetOutput(i, x.dtype, gamma.shape);
    const double flops = PerElement(11, x.shape);
    if (AllAreFloat64(io)) {
      return Float64NormGradientRecipe(flops, {rows, columns, /*centered=*/false},
                                       {In(0), In(1), In(2), Chain::None(), In(3)},
                                       /*affine=*/true);
    }
    // dX holds the two products with dY in turn, before it gets its own value.
    const auto links = [all = Shape{rows, columns}](const Toolkit& tools, Chain& chain) {
      const Shape row = all.With(0, 1);
      const Shape column = all.With(1, 1);
      const auto scale_dy = [&](Slot factors, const Shape& shape) {
        chain.Add(tools.Combine(Arithmetic::kMul, {DType::kFloat32, all, shape, all}),
                  {In(0), factors}, {Out(0)});
      };
      const Slot means = TemporaryFloats(chain, column);
      chain.Add(tools.Total(all, row), {In(0)}, {Out(2)});
      scale_dy(In(3), column);
      chain.Add(tools.Sum(formula::Product(), {all, row}), {Out(0), In(1)}, {Out(1)});
      scale_dy(In(2), row);
      chain.Add(tools.Sum(formula::Product(), {all, column, 1 / static_cast<double>(all[1])}),
                {Out(0), In(1)}, {means});
      chain.Add(tools.Map(formula::RmsSlope(), {all, column}), {In(1), Out(0), In(3), means},
                {Out(0)});
    };
    return ChainRecipe("moments", flops, links);
  }
};

}  // namespace doppio::ops
