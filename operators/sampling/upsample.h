// UpsampleBilinear, which is Resize with Caffe2's arguments, and its gradient.
#pragma once

#include "doppio/operators/cpu_recipe.h"
#include "doppio/operators/sampling/resize.h"

namespace doppio::ops {

struct UpsampleBilinearArgs {
  float height_scale = 1;
  float width_scale = 1;

  void DescribeArgs(Schema& op);
  // The shape of the result.
  Shape Resolve(Specs& io, const InputSpec& x, int scales_input) const;
};

struct UpsampleBilinear : UpsampleBilinearArgs {
  static constexpr std::string_view kName = "UpsampleBilinear";
  static constexpr std::string_view kDoc =
      "Scales images by linear interpolation. The corner pixels stay in the corners.";

  void Describe(Schema& op);
  Resize::Params Infer(Specs& io) const;
  static double Flops(const Resize::Params& params) { return Resize::Flops(params); }
  static Kernel Cpu(const Resize::Params& params, const CpuDevice& cpu) {
    return Resize::Cpu(params, cpu);
  }
  static Kernel Cuda(const Resize::Params& params, const CudaDevice& gpu);
  static void Gradient(Backward& g);
};

struct UpsampleBilinearGradient : UpsampleBilinearArgs, CpuOnly {
  static constexpr std::string_view kName = "UpsampleBilinearGradient";
  static constexpr std::string_view kDoc =
      "Spreads each pixel's gradient over the four that it came from.";

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
};

}  // namespace doppio::ops
