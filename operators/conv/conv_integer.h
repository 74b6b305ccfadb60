// The convolution of two tensors of 8-bit integers.
#pragma once

#include "doppio/operators/conv/conv.h"

namespace doppio::ops {

struct ConvInteger {
  static constexpr std::string_view kName = "ConvInteger";
  static constexpr std::string_view kDoc =
      "Conv of X - x_zero_point with W - w_zero_point. The sums are exact, and wrap around at 32 "
      "bits.";
  ConvArgs args;

  struct Params {
    Convolution conv;
    DType x_type;
    DType w_type;
    bool has_x_zero_point;
    int64_t w_zero_points;  // 0, 1, or one for each filter.
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) { return params.conv.Flops(); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

}  // namespace doppio::ops
