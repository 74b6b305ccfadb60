#pragma once

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/copy/bytes.h"
#include "doppio/operators/sampling/resize_axis.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

using formula::AxisResize;

struct Resize {
  static constexpr std::string_view kName = "Resize";
  static constexpr std::string_view kDoc =
      "Interpolates along any axes, with the meaning and the arguments of ONNX's Resize.";
  Integers axes;
  std::string mode = "nearest";
  std::string coordinate_transformation_mode = "half_pixel";
  std::string nearest_mode = "round_prefer_floor";
  std::string keep_aspect_ratio_policy = "stretch";
  float cubic_coeff_a = -0.75F;
  float extrapolation_value = 0;
  bool exclude_outside = false;
  bool antialias = false;

  struct Params {
    // In the order in which they run. Axes that stay as they are have none.
    std::vector<AxisResize> passes;
    size_t result_bytes;
  };

  void Describe(Schema& op);
  // For an operator that takes another type of X.
  void DescribeAfterX(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

// Chains the kernels that `prepare_pass(pass)` returns.
Kernel PrepareResize(const Resize::Params& params, const auto& device, const auto& prepare_pass) {
  if (params.passes.empty()) return PrepareCopy(params.result_bytes, device);
  Chain chain;
  Slot from = In(0);
  for (const AxisResize& pass : params.passes) {
    const Slot to = &pass == &params.passes.back()
                        ? Out(0)
                        : TemporaryFloats(chain, {pass.outer, pass.out, pass.inner});
    chain.Add(prepare_pass(pass), {from}, {to});
    from = to;
  }
  return chain.Finish("separable");
}

}  // namespace doppio::ops
