// The losses and the accuracy of a classifier.
#pragma once

#include "doppio/operators/loss/formulas.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

// One row of scores for each sample.
struct Samples {
  Shape matrix() const { return {rows, classes}; }
  Shape column() const { return {rows, 1}; }

  template <class Row>
  Kernel ForLabels(const Toolkit& tools, const Row& work, int64_t elements = 4) const {
    return tools.ForEach(formula::Labelled<Row>{classes, labels, work},
                         {rows, elements, OutOfRange("label", classes, "classes")});
  }

  int64_t rows;
  int64_t classes;
  IndexType labels;
};

inline Samples SamplesOf(const InputSpec& x, const InputSpec& labels, int64_t axis) {
  const auto [rows, classes] = x.AsMatrix(axis);
  Require(labels.dtype != DType::kFloat32, "{} must be int32 or int64, unless label_prob=1",
          labels);
  RequireElements(labels, rows, "samples");
  return {rows, classes, IndexTypeOf(labels)};
}

// A vector is one sample.
inline Samples SamplesOf(const InputSpec& x, const InputSpec& labels) {
  return SamplesOf(x, labels, x.shape.rank() > 1 ? 1 : 0);
}

inline void DescribeLabelled(Schema& op, std::string_view x) {
  op.Input("X", kFloat32, x);
  op.Input("label", kIndices, "[N].");
}

struct Accuracy : Composed {
  static constexpr std::string_view kName = "Accuracy";
  static constexpr std::string_view kDoc =
      "The share of the samples whose label is among the classes with the best scores.";
  int64_t top_k = 1;

  void Describe(Schema& op) {
    DescribeLabelled(op,
                     "Scores, [N, classes]. A tie goes to the earlier class, and a NaN is a miss.");
    op.Output("accuracy", "A scalar.");
    op.Arg("top_k", top_k, "How many classes count as the best.").AtLeast(1);
  }
  Recipe Infer(Specs& io) const {
    const Samples samples = SamplesOf(io.input(0), io.input(1));
    io.SetOutput(0, DType::kFloat32, {});
    const auto links = [samples, hit = formula::Hit{top_k}](const Toolkit& tools, Chain& chain) {
      const Slot hits = TemporaryFloats(chain, samples.column());
      chain.Add(samples.ForLabels(tools, hit, samples.classes), {In(1), In(0)}, {hits});
      chain.Add(tools.Reduce({Reducer::kMean, DType::kFloat32, samples.column(), {}}), {hits},
                {Out(0)});
    };
    return ChainRecipe("rows", PerElement(1, samples.matrix()), links);
  }
};

struct LabelCrossEntropy : Composed {
  static constexpr std::string_view kName = "LabelCrossEntropy";
  static constexpr std::string_view kDoc =
      "Y = -log(X[label]) for each sample, with X taken as at least 1e-20.";

  static void Describe(Schema& op) {
    DescribeLabelled(op, "Probabilities, [N, classes].");
    op.Output("Y", "[N].");
  }
  static Recipe Infer(Specs& io) {
    const Samples samples = SamplesOf(io.input(0), io.input(1));
    io.SetOutput(0, DType::kFloat32, {samples.rows});
    return {
        PerElement(1, samples.column()),
        [=](const Toolkit& tools) {
          return Rewired(samples.ForLabels(tools, formula::LabelLoss()), {In(1), In(0)}, {Out(0)});
        },
        PerElement(2 * sizeof(float) + SizeOf(io.input(1).dtype), samples.column())};
  }
  static void Gradient(Backward& g) {
    g.Emit("LabelCrossEntropyGradient", {g.In(0), g.In(1), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct LabelCrossEntropyGradient : Composed {
  static constexpr std::string_view kName = "LabelCrossEntropyGradient";
  static constexpr std::string_view kDoc = "The gradient of LabelCrossEntropy.";

  static void Describe(Schema& op) {
    DescribeLabelled(op, "The forward input.");
    op.Input("dY", kFloat32, "[N].");
    op.Output("dX", "Shaped like X.");
  }
  static Recipe Infer(Specs& io) {
    const auto [x, labels, dy] = io.inputs<3>();
    const Samples samples = SamplesOf(x, labels);
    RequireElements(dy, samples.rows, "samples");
    io.SetOutput(0, x.dtype, x.shape);
    const auto links = [=, bytes = x.bytes()](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Zeros(bytes), {}, {Out(0)});
      chain.Add(samples.ForLabels(tools, formula::LabelLossGradient()), {In(1), In(0), In(2)},
                {Out(0)});
    };
    Recipe recipe = ChainRecipe("rows", PerElement(1, samples.column()), links);
    recipe.bytes = x.bytes() + labels.bytes() + 2 * dy.bytes();
    return recipe;
  }
};

struct SoftmaxLossArgs : Composed {
  int64_t axis = 1;
  float scale = 1;
  bool label_prob = false;
  bool average_by_batch_size = false;

  void DescribeInputs(Schema& op, bool shape_only) {
    op.Input("X", kFloat32, "Logits.").ShapeOnly(shape_only);
    op.Input("label", TypeList<int32_t, int64_t, float>(),
             "One for each row; with label_prob=1, shaped like X.");
    op.Arg("axis", axis, "The axes from this one on form one row together.");
    op.Arg("scale", scale, "A factor for the loss.");
    op.Arg("label_prob", label_prob, "Each label is a row of probabilities.");
    op.Arg("average_by_batch_size", average_by_batch_size,
           "Divides by the number of rows, not by the sum of their weights.");
  }

  Samples Resolve(const Specs& io, bool weighted) const {
    const auto [x, labels, weights] = io.inputs<3>();
    const auto [rows, classes] = x.AsMatrix(axis);
    if (weighted) RequireElements(weights, rows, "samples");
    if (!label_prob) return SamplesOf(x, labels, axis);
    Require(labels.dtype == x.dtype && labels.shape.elements() == x.shape.elements(),
            "with label_prob=1, {} must have the type and size of {}", labels, x);
    return {rows, classes};
  }

  // Each row's part of the weighted mean of `values`. The weights are the chain's third input.
  Slot AddShares(const Toolkit& tools, Chain& chain, int64_t rows, bool weighted, Slot values,
                 bool one_value) const {
    const Slot shares = TemporaryFloats(chain, {rows});
    const Slot total = TemporaryFloats(chain, {});
    if (weighted) chain.Add(tools.Total({rows, 1}, {}), {In(2)}, {total});
    const formula::WeightedShare share = {rows, scale, one_value, average_by_batch_size};
    chain.Add(tools.ForEach(share, {rows}), {values, weighted ? In(2) : Chain::None(), total},
              {shares});
    return shares;
  }
};

inline void AddDistributionCheck(const Toolkit& tools, Chain& chain, const Samples& samples) {
  const Slot sums = TemporaryFloats(chain, samples.column());
  const Slot least = TemporaryFloats(chain, samples.column());
  chain.Add(tools.Total(samples.matrix(), samples.column()), {In(1)}, {sums});
  chain.Add(tools.Reduce({Reducer::kMin, DType::kFloat32, samples.matrix(), samples.column()}),
            {In(1)}, {least});
  const auto explain = [](int64_t row, int64_t bits) {
    const auto value = std::bit_cast<float>(static_cast<int32_t>(bits));
    Fail("the labels of row {} must be at least 0 and sum to 1, but {} {}", row,
         value < 0 ? "one is" : "they sum to", value);
  };
  chain.Add(tools.ForEach(formula::CheckDistribution(), {samples.rows, 1, explain}), {sums, least},
            {});
}

struct SoftmaxWithLoss : SoftmaxLossArgs {
  static constexpr std::string_view kName = "SoftmaxWithLoss";
  static constexpr std::string_view kDoc =
      "Softmax, and the mean over the rows of its cross entropy with the labels.";

  void Describe(Schema& op) {
    DescribeInputs(op, /*shape_only=*/false);
    op.OptionalInput("weights", kFloat32, "Of each row in that mean.");
    op.Output("P", "The probabilities, shaped like X.");
    op.Output("loss", "A scalar.");
  }
  Recipe Infer(Specs& io) const {
    const bool weighted = io.input_count() == 3;
    const Samples samples = Resolve(io, weighted);
    io.SetOutput(0, DType::kFloat32, io.input(0).shape);
    io.SetOutput(1, DType::kFloat32, {});
    const auto links = [=, *this](const Toolkit& tools, Chain& chain) {
      const Slot losses = TemporaryFloats(chain, samples.column());
      if (samples.matrix().elements() > 0)
        chain.Add(tools.Softmax({samples.rows, samples.classes}), {In(0)}, {Out(0)});
      if (label_prob) {
        AddDistributionCheck(tools, chain, samples);
        chain.Add(tools.Sum(formula::CrossEntropyTerm(), {samples.matrix(), samples.column()}),
                  {Out(0), In(1)}, {losses});
      } else {
        chain.Add(samples.ForLabels(tools, formula::SoftmaxLoss()), {In(1), Out(0), In(0)},
                  {losses});
      }
      const Slot shares =
          AddShares(tools, chain, samples.rows, weighted, losses, /*one_value=*/false);
      chain.Add(tools.Total(samples.column(), {}), {shares}, {Out(1)});
    };
    const double flops = PerElement(label_prob ? 8 : 5, samples.matrix());
    return ChainRecipe("rows", flops + PerElement(2, samples.column()), links);
  }
  static void Gradient(Backward& g) {
    if (g.HasGradOut(0)) g.Emit("SoftmaxGradient", {g.Out(0), g.GradOut(0)}, {g.GradIn(0)});
    if (!g.HasGradOut(1)) return;
    std::vector<GradientBlob> inputs = {g.In(0), g.In(1), g.Out(0), g.GradOut(1)};
    if (g.input_count() == 3) inputs.insert(inputs.begin() + 2, g.In(2));
    g.Emit("SoftmaxWithLossGradient", inputs, {g.GradIn(0)});
  }
};

struct SoftmaxWithLossGradient : SoftmaxLossArgs {
  static constexpr std::string_view kName = "SoftmaxWithLossGradient";
  static constexpr std::string_view kDoc = "The gradient of the loss of SoftmaxWithLoss.";

  void Describe(Schema& op) {
    DescribeInputs(op, /*shape_only=*/true);
    if (op.given_inputs() != 4)
      op.Input("weights", kFloat32, "Left out if the forward pass has none.");
    op.Input("P", kFloat32, "The forward probabilities.");
    op.Input("dloss", kFloat32, "One element.");
    op.Output("dX", "Shaped like X.");
  }
  Recipe Infer(Specs& io) const {
    const int p = io.input_count() - 2;
    const Samples samples = Resolve(io, p == 3);
    RequireElements(io.input(p), samples.matrix().elements(), "logits");
    RequireScalar(io.input(p + 1));
    io.SetOutput(0, DType::kFloat32, io.input(0).shape);
    const auto links = [=, *this](const Toolkit& tools, Chain& chain) {
      const Slot factors =
          AddShares(tools, chain, samples.rows, /*weighted=*/p == 3, In(p + 1), /*one_value=*/true);
      const Shape x = samples.matrix();
      if (label_prob) {
        chain.Add(tools.Map(formula::ScaledDifference(), {x, samples.column()}),
                  {In(p), In(1), factors}, {Out(0)});
      } else {
        chain.Add(tools.Combine(Arithmetic::kMul, {DType::kFloat32, x, samples.column(), x}),
                  {In(p), factors}, {Out(0)});
        chain.Add(samples.ForLabels(tools, formula::SoftmaxLossGradient()), {In(1), In(p), factors},
                  {Out(0)});
      }
    };
    const double flops = PerElement(label_prob ? 2 : 1, samples.matrix());
    return ChainRecipe("rows", flops + PerElement(2, samples.column()), links);
  }
};

}  // namespace doppio::ops
