// RoIAlign on a quantised tensor.
#pragma once

#include "doppio/operators/quantized.h"
#include "doppio/operators/sampling/roi_align.h"

namespace doppio::ops {

struct Int8RoIAlign {
  static constexpr std::string_view kName = "Int8RoIAlign";
  static constexpr std::string_view kDoc = "RoIAlign on a quantised tensor, in NHWC.";
  RoIAlign plain;
  ResultQuantization result;

  struct Params {
    RegionAlignment plain;
    TensorSpec x;
    TensorSpec y;
  };

  Int8RoIAlign() { plain.order = {"NHWC"}; }

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) { return RoIAlign::Flops(params.plain); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

}  // namespace doppio::ops
