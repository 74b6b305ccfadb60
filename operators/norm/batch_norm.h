// Batch normalisation.
#pragma once

#include "doppio/operators/common/order.h"

namespace doppio::ops {

struct SpatialBN {
  static constexpr std::string_view kName = "SpatialBN";
  static constexpr std::string_view kDoc =
      "For inference only: Y = (X - mean) / sqrt(var + epsilon) * scale + bias, per channel.";
  bool is_test = false;
  float epsilon = 1e-5F;
  Order order;

  struct Plan {
    ChannelView x;
    float epsilon;
  };

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Two or more axes.");
    op.Input("scale", kFloat32, "[C].");
    op.Input("bias", kFloat32, "[C].");
    op.Input("mean", kFloat32, "[C].");
    op.Input("var", kFloat32, "[C].");
    op.Output("Y", "Shaped like X.").InPlace({0});
    // Declared so that a training net is told what is missing, not that it has too many outputs.
    for (const char* name : {"running_mean", "running_var", "saved_mean", "saved_inv_std"}) {
      op.OptionalOutput(name, "For training, which is not supported yet.");
    }
    op.Arg("is_test", is_test, "Must be 1.");
    op.Arg("epsilon", epsilon, "Added to the variance.");
    order.Describe(op);
  }

  Plan Infer(Specs& io) const {
    Require(is_test && io.output_count() == 1,
            "only inference is supported so far; set is_test=1 and keep one output");
    Require(epsilon >= 0, "epsilon is {}, but must not be negative", epsilon);
    const InputSpec x = io.input(0);
    Require(x.shape.rank() >= 2, "{} has no channel axis", x);
    const ChannelView view = ChannelView::Of(x.shape, order);
    for (int i = 1; i < io.input_count(); ++i) {
      Require(io.input(i).shape.elements() == view.channels,
              "{} does not match the {} channels of {}", io.input(i), view.channels, x);
    }
    io.SetOutput(0, x.dtype, x.shape);
    return {view, epsilon};
  }

  static double Flops(const Plan& plan) { return 3 * static_cast<double>(plan.x.elements()); }
  static Kernel Cpu(const Plan& plan, const CpuDevice&);
  static Kernel Cuda(const Plan& plan, const CudaDevice& gpu);
};

}  // namespace doppio::ops
