// For ONNX: the functions of one number that have no vector kernel, and all of float64.
#pragma once

#include "doppio/operators/checks.h"

namespace doppio::ops {

struct MathFunction {
  static constexpr std::string_view kName = "MathFunction";
  static constexpr std::string_view kDoc =
      "Applies a function of C's math library to one element at a time, in float64.";
  std::string function = "abs";

  struct Params {
    TensorSpec x;
    std::string function;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const { return {InferPointwise(io), function}; }
  static double Flops(const Params& params) { return PerElement(1, params.x.shape); }
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

}  // namespace doppio::ops
