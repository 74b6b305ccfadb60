// FC on quantised tensors.
#pragma once

#include "doppio/operators/int8_layer.h"

namespace doppio::ops {

struct Int8FC {
  static constexpr std::string_view kName = "Int8FC";
  static constexpr std::string_view kDoc = "FC on quantised tensors. Its sums are exact.";
  Int8LayerArgs layer;
  int64_t axis = 1;
  int64_t axis_w = 1;

  struct Params {
    GemmParams gemm;
    Int8Layer layer;
  };

  void DescribeLayer(Schema& op);
  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

}  // namespace doppio::ops
