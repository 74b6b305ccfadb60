// Detectron's losses. Each is a scaled sum with a term for each element of the first input, which
// is the only one with a gradient.
#pragma once

#include "doppio/operators/cpu_recipe.h"

namespace doppio::ops {

// These three describe the inputs and arguments. Their Resolve serves a loss and its gradient.
struct SmoothL1Terms {
  float beta = 1;

  void Describe(Schema& op);
  CpuRecipe Resolve(const Specs& io, float scale, bool gradient) const;
};

struct SigmoidCrossEntropyTerms {
  bool normalize = true;

  void Describe(Schema& op);
  CpuRecipe Resolve(const Specs& io, float scale, bool gradient) const;
};

struct SigmoidFocalTerms {
  float alpha = 0.25F;
  float gamma = 1;
  int64_t num_classes = 80;

  void Describe(Schema& op);
  CpuRecipe Resolve(const Specs& io, float scale, bool gradient) const;
};

template <class Terms, Text kItsName, Text kItsDoc>
struct DetectronLoss : CpuOnly {
  static constexpr std::string_view kName = kItsName;
  static constexpr std::string_view kDoc = kItsDoc;
  Terms terms;
  float scale = 1;

  void DescribeTerms(Schema& op) {
    terms.Describe(op);
    op.Arg("scale", scale, "A factor for the loss.");
  }
  void Describe(Schema& op) {
    DescribeTerms(op);
    op.Output("loss", "A scalar.");
  }
  CpuRecipe Infer(Specs& io) const {
    io.SetOutput(0, DType::kFloat32, Shape());
    return terms.Resolve(io, scale, /*gradient=*/false);
  }
  static void Gradient(Backward& g) {
    std::vector<GradientBlob> inputs(g.input_count() + 1, g.GradOut(0));
    for (int i = 0; i < g.input_count(); ++i) inputs[i] = g.In(i);
    g.Emit(kGradientName<DetectronLoss>, inputs, {g.GradIn(0)});
  }
};

template <class Loss>
struct DetectronLossGradient : CpuOnly {
  static constexpr std::string_view kName = kGradientName<Loss>;
  static constexpr std::string_view kDoc = "The gradient of the loss's first input.";
  Loss loss;

  void Describe(Schema& op) {
    loss.DescribeTerms(op);
    op.Input("d_loss", kFloat32, "The gradient of the loss.");
    op.Output("dX", "Shaped like the first input.");
  }
  CpuRecipe Infer(Specs& io) const {
    RequireScalar(io.input(io.input_count() - 1));
    io.SetOutput(0, DType::kFloat32, io.input(0).shape);
    return loss.terms.Resolve(io, loss.scale, /*gradient=*/true);
  }
};

using SmoothL1Loss = DetectronLoss<
    SmoothL1Terms, "SmoothL1Loss",
    "The sum of alpha_out * f(alpha_in * (Y_hat - Y)), divided by the size of the first axis. f(x) "
    "is x^2 / (2 beta) within beta of 0, and otherwise |x| - beta / 2.">;
using SigmoidCrossEntropyLoss =
    DetectronLoss<SigmoidCrossEntropyTerms, "SigmoidCrossEntropyLoss",
                  "The mean cross entropy between the sigmoids of logits and targets of 0 or 1.">;
using SigmoidFocalLoss = DetectronLoss<
    SigmoidFocalTerms, "SigmoidFocalLoss",
    "RetinaNet's loss: the sum of -(1 - p)^gamma * log(p), where p is the probability that a "
    "logit's sigmoid gives to the right answer.">;

}  // namespace doppio::ops
