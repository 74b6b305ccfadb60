// More scores that compare two tensors row by row: L1Distance, CosineSimilarity and cross
// entropies.
#pragma once

#include "doppio/operators/loss/pairs.h"

namespace doppio::ops {

template <Text kItsName, Text kItsDoc>
struct RowComparison : Named<kItsName, RowScore<true>, kItsDoc> {
  static void Gradient(Backward& g) {
    g.Emit(kGradientName<RowComparison>, {g.In(0), g.In(1), g.GradOut(0)},
           {g.GradIn(0), g.GradIn(1)});
  }
};

struct L1Distance : RowComparison<"L1Distance", "The sum of |A - B| in each row."> {
  static Recipe Infer(Specs& io) {
    const Summation rows = RowsOf(io);
    io.SetOutput(0, DType::kFloat32, {rows.to[0]});
    return SumRecipe(3, formula::AbsoluteDifference(), rows);
  }
};

using L1DistanceGradient = Named<"L1DistanceGradient", RowScoreGradient<formula::ScaledSigns>,
                                 "The gradients of L1Distance. They are 0 where A equals B.">;

// The sums of A * A, B * B and A * B in each row of the chain's first two inputs.
inline std::vector<Slot> AddRowProducts(const Toolkit& tools, Chain& chain, const Summation& rows) {
  const Kernel products = tools.Sum(formula::Product(), rows);
  std::vector<Slot> sums;
  for (const auto& [left, right] : {std::pair(0, 0), {1, 1}, {0, 1}})
    chain.Add(products, {In(left), In(right)},
              {sums.emplace_back(TemporaryFloats(chain, rows.to))});
  return sums;
}

struct CosineSimilarity
    : RowComparison<"CosineSimilarity",
                    "The cosine of the angle between the rows of A and B. A length counts as at "
                    "least 1e-6."> {
  static Recipe Infer(Specs& io) {
    const Summation rows = RowsOf(io);
    io.SetOutput(0, DType::kFloat32, {rows.to[0]});
    return ChainRecipe("rows", PerElement(6, rows.from), [=](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Map(formula::CosineOfSums(), rows.to), AddRowProducts(tools, chain, rows),
                {Out(0)});
    });
  }
};

struct CosineSimilarityGradient
    : Named<"CosineSimilarityGradient", RowScoreGradient<formula::CosineGradients>,
            "The gradients of CosineSimilarity."> {
  static Recipe Infer(Specs& io) {
    const Summation rows = RowsOf(io);
    RequireElements(io.input(2), rows.to[0], "rows");
    for (const int i : {0, 1}) io.SetOutput(i, DType::kFloat32, io.input(0).shape);
    return ChainRecipe("rows", PerElement(12, rows.from), [=](const Toolkit& tools, Chain& chain) {
      const std::vector<Slot> sums = AddRowProducts(tools, chain, rows);
      chain.Add(tools.Map(formula::CosineFactors(), rows.to), {sums[0], sums[1], sums[2], In(2)},
                sums);
      chain.Add(tools.Map(formula::CosineGradients(), {rows.from, rows.to}),
                {In(0), In(1), sums[0], sums[1], sums[2]}, {Out(0), Out(1)});
    });
  }
};

struct DistributionPair : Composed {
  static void DescribeOperands(Schema& op) {
    op.Input("X", kFloat32, "Probabilities, [N, ...]. A vector is one sample.");
    op.Input("label", kFloat32, "The true probabilities, shaped like X.");
  }
  static Summation Resolve(const Specs& io) {
    const auto [x, labels] = io.inputs<2>();
    RequireElements(labels, x.shape.elements(), "probabilities");
    if (x.shape.rank() > 1) return RowsOf(io);
    return {{1, x.shape.elements()}, {1, 1}};
  }
};

struct CrossEntropy : DistributionPair {
  static constexpr std::string_view kName = "CrossEntropy";
  static constexpr std::string_view kDoc =
      "The sum of -label * log(X) for each sample, with X taken as at least 1e-20.";

  static void Describe(Schema& op) {
    DescribeOperands(op);
    op.Output("Y", "[N].");
  }
  static Recipe Infer(Specs& io) {
    const Summation rows = Resolve(io);
    io.SetOutput(0, DType::kFloat32, {rows.to[0]});
    return SumRecipe(3, formula::CrossEntropyTerm(), rows);
  }
  static void Gradient(Backward& g) {
    g.Emit("CrossEntropyGradient", {g.In(0), g.In(1), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct CrossEntropyGradient : DistributionPair {
  static constexpr std::string_view kName = "CrossEntropyGradient";
  static constexpr std::string_view kDoc = "The gradient of CrossEntropy's X.";

  static void Describe(Schema& op) {
    DescribeOperands(op);
    op.Input("dY", kFloat32, "[N].");
    op.Output("dX", "Shaped like X.").InPlace({0});
  }
  static Recipe Infer(Specs& io) {
    const Summation rows = Resolve(io);
    RequireElements(io.input(2), rows.to[0], "samples");
    io.SetOutput(0, DType::kFloat32, io.input(0).shape);
    return MapRecipe(2, formula::CrossEntropySlope(), {rows.from, rows.to});
  }
};

struct WeightedLogitOperands : Composed {
  static void DescribeOperands(Schema& op) {
    op.Input("X", kFloat32, "Logits.");
    op.Input("targets", kFloat32, "From 0 to 1, shaped like X.");
    op.Input("weights", kFloat32, "Shaped like X.");
  }
  static Summation MeansOf(const Specs& io, int logits) {
    RequireSpec(io.input(logits + 2), io.input(logits));
    return LogitLossArgs::MeansOf(io, logits);
  }
};

struct WeightedLogitLoss : WeightedLogitOperands {
  static constexpr std::string_view kName = "WeightedSigmoidCrossEntropyWithLogits";
  static constexpr std::string_view kDoc =
      "SigmoidCrossEntropyWithLogits, with a factor for each term of the mean.";

  static void Describe(Schema& op) {
    DescribeOperands(op);
    op.Output("Y", "X without its last axis.");
  }
  static Recipe Infer(Specs& io) {
    io.SetOutput(0, DType::kFloat32, LogitLossArgs::ResultOf(io.input(0).shape));
    return SumRecipe(6, formula::WeightedLogitTerm(), MeansOf(io, 0));
  }
  static void Gradient(Backward& g) {
    g.Emit(kGradientName<WeightedLogitLoss>, {g.GradOut(0), g.In(0), g.In(1), g.In(2)},
           {g.GradIn(0)});
  }
};

struct WeightedLogitLossGradient : WeightedLogitOperands {
  static constexpr std::string_view kName = kGradientName<WeightedLogitLoss>;
  static constexpr std::string_view kDoc = "The gradient of the logits.";

  static void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    DescribeOperands(op);
    op.Output("dX", "Shaped like X.").InPlace({1, 2, 3});
  }
  static Recipe Infer(Specs& io) {
    const Summation means = MeansOf(io, 1);
    RequireElements(io.input(0), means.to[0], "rows");
    io.SetOutput(0, DType::kFloat32, io.input(1).shape);
    return MapRecipe(4, formula::WeightedLogitSlope{.scale = static_cast<float>(means.scale)},
                     {means.from, means.to});
  }
};

}  // namespace doppio::ops
