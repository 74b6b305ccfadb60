// Element-wise operators whose tensors all have one shape.
#pragma once

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

// Checks that all inputs are alike, and makes the first output so too.
inline TensorSpec InferPointwise(Specs& io) {
  const InputSpec first = io.input(0);
  for (int i = 1; i < io.input_count(); ++i) {
    Require(first == io.input(i), "{} and {} must have the same type and shape", first,
            io.input(i));
  }
  io.SetOutput(0, first.dtype, first.shape);
  return {first.dtype, first.shape};
}

struct Relu {
  static constexpr std::string_view kName = "Relu";
  static constexpr std::string_view kDoc = "Y = max(X, 0). A NaN stays.";

  static void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
  }
  static int64_t Infer(Specs& io) { return InferPointwise(io).shape.elements(); }
  static double Flops(int64_t count) { return static_cast<double>(count); }
  static Kernel Cpu(int64_t count, const CpuDevice&);
  static Kernel Cuda(int64_t count, const CudaDevice& gpu);
  static void Gradient(Backward& g) {
    g.Emit("ReluGradient", {g.Out(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct ReluGradient {
  static constexpr std::string_view kName = "ReluGradient";
  static constexpr std::string_view kDoc = "dX = dY where Y > 0, and 0 elsewhere.";

  static void Describe(Schema& op) {
    op.Input("Y", kFloat32, "The forward result.");
    op.Input("dY", kFloat32, "Its gradient.");
    op.Output("dX", "Shaped like Y.").InPlace({0, 1});
  }
  static int64_t Infer(Specs& io) { return InferPointwise(io).shape.elements(); }
  static double Flops(int64_t count) { return static_cast<double>(count); }
  static Kernel Cpu(int64_t count, const CpuDevice&);
  static Kernel Cuda(int64_t count, const CudaDevice& gpu);
};

struct Sum {
  static constexpr std::string_view kName = "Sum";
  static constexpr std::string_view kDoc =
      "Adds its inputs, from left to right. It does not broadcast.";

  struct Plan {
    TensorSpec spec;
    int terms;
  };

  static void Describe(Schema& op) {
    op.Inputs("X", kNumbers, "All of one type and shape.");
    op.Output("Y", "Their sum.").InPlace({0});
  }
  static Plan Infer(Specs& io) { return {InferPointwise(io), io.input_count()}; }
  static double Flops(const Plan& plan) {
    return static_cast<double>(plan.spec.shape.elements()) * (plan.terms - 1);
  }
  static Kernel Cpu(const Plan& plan, const CpuDevice&);
  static Kernel Cuda(const Plan& plan, const CudaDevice& gpu);
  static void Gradient(Backward& g) {
    for (int i = 0; i < g.input_count(); ++i) g.PassOn(0, i);
  }
};

struct Dropout {
  static constexpr std::string_view kName = "Dropout";
  static constexpr std::string_view kDoc = "For inference only, where it passes X on.";
  bool is_test = false;
  float ratio = 0.5;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Output("Y", "Equal to X.").InPlace({0});
    op.OptionalOutput("mask", "All true, shaped like X.");
    op.Arg("is_test", is_test, "Must be 1.");
    op.Arg("ratio", ratio, "The share that training drops, in [0, 1).");
  }
  int64_t Infer(Specs& io) const {
    Require(is_test, "only inference is supported so far; set is_test=1");
    Require(ratio >= 0 && ratio < 1, "ratio is {}, but must be in [0, 1)", ratio);
    const TensorSpec x = InferPointwise(io);
    io.SetOutput(1, DType::kBool, x.shape);
    return x.shape.elements();
  }
  static Kernel Cpu(int64_t count, const CpuDevice&);
  static Kernel Cuda(int64_t count, const CudaDevice& gpu);
};

}  // namespace doppio::ops
