// The sum of any number of tensors.
#pragma once

#include "doppio/operators/checks.h"

namespace doppio::ops {

struct Sum {
  static constexpr std::string_view kName = "Sum";
  static constexpr std::string_view kDoc =
      "Adds its inputs, from left to right. It does not broadcast.";

  struct Params {
    TensorSpec spec;
    int terms;
  };

  static void Describe(Schema& op) {
    op.Inputs("X", kNumbers, "All of one type and shape.");
    op.Output("Y", "Their sum.").InPlace({0});
  }
  static Params Infer(Specs& io) { return {InferPointwise(io), io.input_count()}; }
  static double Flops(const Params& params) {
    return static_cast<double>(params.spec.shape.elements()) * (params.terms - 1);
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
  static void Gradient(Backward& g) {
    for (int i = 0; i < g.input_count(); ++i) g.PassOn(0, i);
  }
};

}  // namespace doppio::ops
