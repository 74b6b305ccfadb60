// The product of two tensors of 8-bit integers.
#pragma once

#include "doppio/kernels/layout/walk.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct MatMulInteger {
  static constexpr std::string_view kName = "MatMulInteger";
  static constexpr std::string_view kDoc =
      "Y = (A - a_zero_point) * (B - b_zero_point), by the rules of NumPy's matmul. The sums are "
      "exact, and wrap around at 32 bits.";

  struct Operand {
    DType dtype;
    int64_t matrices;
    // 0 if there are none. They repeat if there are fewer than A has rows, or B columns, in all.
    int64_t zero_points;
  };

  // A's matrices are [m, k], and B's are [k, n].
  struct Params {
    int64_t m;
    int64_t k;
    int64_t n;
    Operand a;
    Operand b;
    int64_t products;
    std::vector<WalkAxis> batch;  // Its strides count matrices.
  };

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
  static double Flops(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

// (A as uint8, B's column sums, a_zero_point, b_zero_point) -> (Y), where Y already holds the
// product of that A and B. Takes the terms of the zero points away.
Kernel PrepareZeroPointCorrection(const MatMulInteger::Params& params);

}  // namespace doppio::ops
