// Softmax.
#pragma once

#include "doppio/operators/elementwise/pointwise.h"

namespace doppio::ops {

struct SoftmaxRows {
  int64_t axis = 1;

  void DescribeAxis(Schema& op) {
    op.Arg("axis", axis, "The axes from this one on form one row together.");
  }

  Shape::Matrix Infer(Specs& io) const {
    InferPointwise(io);
    return io.input(0).AsMatrix(axis);
  }
};

struct Softmax : SoftmaxRows {
  static constexpr std::string_view kName = "Softmax";
  static constexpr std::string_view kDoc = "Y = exp(X) / sum(exp(X)), row by row.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Logits. Those of -infinity get 0.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    DescribeAxis(op);
  }
  // Maximum, difference, exponential, sum and scaling count one each.
  static double Flops(Shape::Matrix plan) {
    return 5 * static_cast<double>(plan.rows * plan.columns);
  }
  static Kernel Cpu(Shape::Matrix plan, const CpuDevice&);
  static Kernel Cuda(Shape::Matrix plan, const CudaDevice& gpu);
  static void Gradient(Backward& g) {
    g.Emit("SoftmaxGradient", {g.Out(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct SoftmaxGradient : SoftmaxRows {
  static constexpr std::string_view kName = "SoftmaxGradient";
  static constexpr std::string_view kDoc = "dX = Y * (dY - sum(Y * dY)), row by row.";

  void Describe(Schema& op) {
    op.Input("Y", kFloat32, "The forward result.");
    op.Input("dY", kFloat32, "Its gradient.");
    op.Output("dX", "Shaped like Y.").InPlace({0, 1});
    DescribeAxis(op);
  }
  static double Flops(Shape::Matrix plan) {
    return 4 * static_cast<double>(plan.rows * plan.columns);
  }
  static Kernel Cpu(Shape::Matrix plan, const CpuDevice&);
  static Kernel Cuda(Shape::Matrix plan, const CudaDevice& gpu);
};

}  // namespace doppio::ops
