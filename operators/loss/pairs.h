// Losses and scores that compare two tensors, row by row.
#pragma once

#include "doppio/operators/loss/formulas.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

// Checks that the first two inputs are alike, and sums all their axes but the first.
inline Summation RowsOf(const Specs& io) {
  const auto [a, b] = io.inputs<2>();
  RequireSpec(b, a);
  const int cut = std::min(a.shape.rank(), 1);
  const int64_t rows = a.shape.Before(cut).elements();
  return {{rows, a.shape.From(cut).elements()}, {rows, 1}};
}

// DotProduct, or else SquaredL2Distance.
template <bool kDot>
struct RowScore : Composed {
  static constexpr std::string_view kName = kDot ? "DotProduct" : "SquaredL2Distance";
  static constexpr std::string_view kDoc =
      kDot ? "The sum of A * B in each row." : "Half the sum of (A - B) ^ 2 in each row.";

  static void Describe(Schema& op) {
    op.Input("A", kFloat32, "[N, ...].");
    op.Input("B", kFloat32, "Shaped like A.");
    op.Output("Y", "[N].");
  }
  static Recipe Infer(Specs& io) {
    const Summation rows = RowsOf(io);
    io.SetOutput(0, DType::kFloat32, {rows.to[0]});
    if (kDot) return SumRecipe(2, formula::Product(), rows);
    return SumRecipe(3, formula::SquaredDifference(), {rows.from, rows.to, 0.5});
  }
  static void Gradient(Backward& g) {
    g.Emit(kGradientName<RowScore>, {g.In(0), g.In(1), g.GradOut(0)}, {g.GradIn(0), g.GradIn(1)});
  }
};

template <class Formula>
struct RowScoreGradient : Composed {
  static void Describe(Schema& op) {
    op.Input("A", kFloat32, "The first forward input.");
    op.Input("B", kFloat32, "The second.");
    op.Input("dY", kFloat32, "[N].");
    op.Output("dA", "Shaped like A.").InPlace({0, 1});
    op.Output("dB", "Likewise.").InPlace({0, 1});
  }
  static Recipe Infer(Specs& io) {
    const Summation rows = RowsOf(io);
    RequireElements(io.input(2), rows.to[0], "rows");
    for (const int i : {0, 1}) io.SetOutput(i, DType::kFloat32, io.input(0).shape);
    return MapRecipe(2, Formula(), {rows.from, rows.to});
  }
};

using DotProductGradient = Named<"DotProductGradient", RowScoreGradient<formula::ScaledSwap>,
                                 "The gradients of DotProduct.">;
using SquaredL2DistanceGradient =
    Named<"SquaredL2DistanceGradient", RowScoreGradient<formula::ScaledDifference>,
          "The gradients of SquaredL2Distance.">;

struct LogitLossArgs : Composed {
  bool log_d_trick = false;
  bool unjoined_lr_loss = false;

  void DescribeOperands(Schema& op) {
    op.Input("X", kFloat32, "Logits.");
    op.Input("targets", kFloat32, "From 0 to 1, shaped like X.");
    op.Arg("log_D_trick", log_d_trick,
           "Takes (1 - 2 * target) * log(sigmoid(X)), as some GANs do.");
    op.Arg("unjoined_lr_loss", unjoined_lr_loss,
           "Takes (1 - target) * log(1 + exp(X)) - target * X.");
  }
  formula::LogitLoss Kind() const {
    using enum formula::LogitLoss;
    Require(!log_d_trick || !unjoined_lr_loss,
            "log_D_trick and unjoined_lr_loss cannot both be set");
    return log_d_trick ? kLogDTrick : unjoined_lr_loss ? kUnjoined : kPlain;
  }
  static Shape ResultOf(const Shape& x) { return x.Before(std::max(x.rank() - 1, 0)); }
  static Summation MeansOf(const Specs& io, int logits) {
    const InputSpec x = io.input(logits);
    RequireSpec(io.input(logits + 1), x);
    const Shape y = ResultOf(x.shape);
    const int64_t length = x.shape.From(y.rank()).elements();
    return {{y.elements(), length}, {y.elements(), 1}, 1 / std::max<double>(length, 1)};
  }
};

struct SigmoidCrossEntropyWithLogits : LogitLossArgs {
  static constexpr std::string_view kName = "SigmoidCrossEntropyWithLogits";
  static constexpr std::string_view kDoc =
      "The mean along the last axis of the cross entropy of sigmoid(X) with the targets.";

  void Describe(Schema& op) {
    DescribeOperands(op);
    op.Output("Y", "X without its last axis.");
  }
  Recipe Infer(Specs& io) const {
    io.SetOutput(0, DType::kFloat32, ResultOf(io.input(0).shape));
    return SumRecipe(5, formula::LogitLossTerm{.kind = Kind()}, MeansOf(io, 0));
  }
  static void Gradient(Backward& g) {
    g.Emit("SigmoidCrossEntropyWithLogitsGradient", {g.GradOut(0), g.In(0), g.In(1)},
           {g.GradIn(0)});
  }
};

struct SigmoidCrossEntropyWithLogitsGradient : LogitLossArgs {
  static constexpr std::string_view kName = "SigmoidCrossEntropyWithLogitsGradient";
  static constexpr std::string_view kDoc = "The gradient of the logits.";

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    DescribeOperands(op);
    op.Output("dX", "Shaped like X.").InPlace({1, 2});
  }
  Recipe Infer(Specs& io) const {
    const Summation means = MeansOf(io, 1);
    RequireElements(io.input(0), means.to[0], "rows");
    io.SetOutput(0, DType::kFloat32, io.input(1).shape);
    const formula::LogitLossGradient gradient = {.kind = Kind(),
                                                 .scale = static_cast<float>(means.scale)};
    return {PerElement(3, means.from), [=](const Toolkit& tools) {
              return Rewired(tools.Map(gradient, {means.from, means.to}), {In(1), In(2), In(0)},
                             {Out(0)});
            }};
  }
};

}  // namespace doppio::ops
