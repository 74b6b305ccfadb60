// The losses with a margin, and MakeTwoClass. Each element is a sample.
#pragma once

#include "doppio/operators/loop_recipe.h"
#include "doppio/operators/loss/formulas.h"

namespace doppio::ops {

struct MarginLoss : Composed {
  static constexpr TypeList<int32_t> kLabels = {};

  // Checks that each input has an element for each sample, and gives all outputs the first's shape.
  static Recipe ForSamples(Specs& io, double flops, const LoopBody& body) {
    const Shape shape = io.input(0).shape;
    for (int i = 1; i < io.input_count(); ++i)
      RequireElements(io.input(i), shape.elements(), "samples");
    io.SetOutput(0, DType::kFloat32, shape);
    io.SetOutput(1, DType::kFloat32, io.input(1).shape);
    return LoopRecipe(flops, body, shape);
  }
};

struct RankingArgs : MarginLoss {
  float margin = 1;

  void DescribeOperands(Schema& op) {
    op.Input("A", kFloat32, "The first score of each pair.");
    op.Input("B", kFloat32, "The second.");
    op.Input("label", kLabels, "1 where A should be the greater, and -1 where B should.");
    op.Arg("margin", margin, "By how much.");
  }
};

struct MarginRankingCriterion : RankingArgs {
  static constexpr std::string_view kName = "MarginRankingCriterion";
  static constexpr std::string_view kDoc = "loss = max(0, margin - label * (A - B)).";

  void Describe(Schema& op) {
    DescribeOperands(op);
    op.Output("loss", "Shaped like A.");
  }
  Recipe Infer(Specs& io) const { return ForSamples(io, 4, formula::RankingLoss{margin}); }
  static void Gradient(Backward& g) {
    g.Emit("MarginRankingCriterionGradient", {g.In(0), g.In(1), g.In(2), g.GradOut(0)},
           {g.GradIn(0), g.GradIn(1)});
  }
};

struct MarginRankingCriterionGradient : RankingArgs {
  static constexpr std::string_view kName = "MarginRankingCriterionGradient";
  static constexpr std::string_view kDoc = "The gradients of MarginRankingCriterion.";

  void Describe(Schema& op) {
    DescribeOperands(op);
    op.Input("dloss", kFloat32, "The gradient of the result.");
    op.Output("dA", "Shaped like A.");
    op.Output("dB", "Shaped like B.");
  }
  Recipe Infer(Specs& io) const {
    return ForSamples(io, 6, formula::RankingLossGradient{{margin}});
  }
};

struct EmbeddingArgs : MarginLoss {
  float margin = 0;

  void DescribeOperands(Schema& op) {
    op.Input("S", kFloat32, "The cosine similarity of each pair.");
    op.Input("label", kLabels, "1 for a pair that should be alike, else -1.");
    op.Arg("margin", margin, "The similarity that the other pairs may have for free.");
  }
};

struct CosineEmbeddingCriterion : EmbeddingArgs {
  static constexpr std::string_view kName = "CosineEmbeddingCriterion";
  static constexpr std::string_view kDoc =
      "loss = 1 - S where the label is 1, and max(0, S - margin) elsewhere.";

  void Describe(Schema& op) {
    DescribeOperands(op);
    op.Output("loss", "Shaped like S.");
  }
  Recipe Infer(Specs& io) const { return ForSamples(io, 2, formula::EmbeddingLoss{margin}); }
  static void Gradient(Backward& g) {
    g.Emit("CosineEmbeddingCriterionGradient", {g.In(0), g.In(1), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct CosineEmbeddingCriterionGradient : EmbeddingArgs {
  static constexpr std::string_view kName = "CosineEmbeddingCriterionGradient";
  static constexpr std::string_view kDoc = "The gradient of CosineEmbeddingCriterion.";

  void Describe(Schema& op) {
    DescribeOperands(op);
    op.Input("dloss", kFloat32, "The gradient of the result.");
    op.Output("dS", "Shaped like S.");
  }
  Recipe Infer(Specs& io) const {
    return ForSamples(io, 2, formula::EmbeddingLossGradient{margin});
  }
};

struct MakeTwoClass : Composed {
  static constexpr std::string_view kName = "MakeTwoClass";
  static constexpr std::string_view kDoc = "Turns each probability P into the pair 1 - P, P.";

  static void Describe(Schema& op) {
    op.Input("P", kFloat32, "Any shape.");
    op.Output("Y", "P's axes, then 2.");
  }
  static Recipe Infer(Specs& io) {
    const Shape shape = io.input(0).shape;
    io.SetOutput(0, DType::kFloat32, shape.Append({2}));
    return LoopRecipe(1, formula::BothClasses(), shape);
  }
  static void Gradient(Backward& g) {
    g.Emit("MakeTwoClassGradient", {g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct MakeTwoClassGradient : Composed {
  static constexpr std::string_view kName = "MakeTwoClassGradient";
  static constexpr std::string_view kDoc = "The gradient of MakeTwoClass.";

  static void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Output("dP", "dY without its last axis.");
  }
  static Recipe Infer(Specs& io) {
    const InputSpec dy = io.input(0);
    const int last = dy.Axis(-1);
    Require(dy.shape[last] == 2, "the last axis of {} must have the size 2", dy);
    io.SetOutput(0, DType::kFloat32, dy.shape.Before(last));
    return LoopRecipe(1, formula::BothClassesGradient(), dy.shape.Before(last));
  }
};

}  // namespace doppio::ops
