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

}  // namespace doppio::ops
