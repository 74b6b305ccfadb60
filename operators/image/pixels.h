// Operators that work on each pixel's channels by themselves.
#pragma once

#include "doppio/operators/cpu_recipe.h"

namespace doppio::ops {

struct SpatialSoftmaxArgs : CpuOnly {
  float scale = 1;
  std::string order = "NCHW";

  void DescribeInputs(Schema& op, bool shape_only);
};

struct SpatialSoftmaxWithLoss : SpatialSoftmaxArgs {
  static constexpr std::string_view kName = "SpatialSoftmaxWithLoss";
  static constexpr std::string_view kDoc =
      "The softmax over each pixel's channels, and the mean over the pixels of its cross entropy "
      "with the labels.";

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
  static void Gradient(Backward& g);
};

struct SpatialSoftmaxWithLossGradient : SpatialSoftmaxArgs {
  static constexpr std::string_view kName = "SpatialSoftmaxWithLossGradient";
  static constexpr std::string_view kDoc = "The gradient of SpatialSoftmaxWithLoss's loss.";

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
};

}  // namespace doppio::ops
