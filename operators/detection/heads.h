// What the heads of an R-CNN start and end with. RoIAlign is in operators/sampling/.
#pragma once

#include "doppio/operators/cpu_recipe.h"

namespace doppio::ops {

struct RoIPoolArgs : CpuOnly {
  int64_t pooled_h = 1;
  int64_t pooled_w = 1;
  float spatial_scale = 1;
  std::string order = "NCHW";

  void DescribeArgs(Schema& op);
  // Checks X and the RoIs, and returns the shape of Y.
  Shape Resolve(const Specs& io) const;
};

struct RoIPool : RoIPoolArgs {
  static constexpr std::string_view kName = "RoIPool";
  static constexpr std::string_view kDoc =
      "Rounds regions of images to whole pixels, cuts them into bins, and takes the maximum of "
      "each "
      "bin. That of a bin outside the image is 0.";

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
  static void Gradient(Backward& g) {
    g.Emit("RoIPoolGradient", {g.In(0), g.In(1), g.SavedOut(1, "argmaxes"), g.GradOut(0)},
           {g.GradIn(0)});
  }
};

struct RoIPoolGradient : RoIPoolArgs {
  static constexpr std::string_view kName = "RoIPoolGradient";
  static constexpr std::string_view kDoc = "Adds each bin's gradient to its first maximum.";

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
};

struct HeatmapMaxKeypoint : CpuOnly {
  static constexpr std::string_view kName = "HeatmapMaxKeypoint";
  static constexpr std::string_view kDoc =
      "Finds the peak of each heat map between its pixels, from the quadratic that fits the "
      "greatest pixel and its neighbours.";
  bool should_output_softmax = false;

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
};

}  // namespace doppio::ops
