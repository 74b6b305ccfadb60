// The determinant.
#pragma once

#include "doppio/operators/checks.h"

namespace doppio::ops {

struct Det {
  static constexpr std::string_view kName = "Det";
  static constexpr std::string_view kDoc = "The determinant of each matrix, computed in float64.";

  struct Params {
    DType dtype;
    int64_t count;
    int64_t side;
  };

  static void Describe(Schema& op) {
    op.Input("X", kFloats, "Square matrices, in the last two axes.");
    op.Output("Y", "Without those axes.");
  }
  static Params Infer(Specs& io) {
    const InputSpec x = io.input(0);
    const int rows = x.Axis(-2);
    Require(x.shape[rows] == x.shape[rows + 1], "the matrices of {} are not square", x);
    const Shape y = x.shape.Before(rows);
    io.SetOutput(0, x.dtype, y);
    return {x.dtype, y.elements(), x.shape[rows]};
  }
  static double Flops(const Params& params) {
    const auto side = static_cast<double>(params.side);
    return PerElement(2 * side, {params.count, params.side, params.side}) / 3;
  }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

}  // namespace doppio::ops
