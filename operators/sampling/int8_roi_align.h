// RoIAlign on a quantised tensor.
#pragma once

#include "doppio/operators/quantized.h"
#include "doppio/operators/sampling/sampling.h"

namespace doppio::ops {

struct Int8RoIAlign {
  static constexpr std::string_view kName = "Int8RoIAlign";
  static constexpr std::string_view kDoc = "RoIAlign on a quantised tensor, in NHWC.";
  RoIAlign plain = {.order = {"NHWC"}};
  ResultQuantization result;

  struct Params {
    Recipe plain;
    TensorSpec x;
    TensorSpec y;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) { return params.plain.flops; }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

}  // namespace doppio::ops
