// MobileNet's block: a 1x1 convolution that widens, a depthwise one, and a 1x1 that narrows. Done a
// few rows at a time, the two wide images between them never leave the cache.
#pragma once

#include "doppio/operators/fused/packed.h"

namespace doppio::ops {

struct PackedBottleneck {
  static constexpr std::string_view kName = "PackedBottleneck";
  static constexpr std::string_view kDoc =
      "Three PackedConvs. The arguments are the depthwise one's.";
  // Each layer has its filters, scale and shift.
  enum Input : uint8_t {
    kX,
    kWiden,
    kDepthwise = kWiden + 3,
    kNarrow = kDepthwise + 3,
    kResidual = kNarrow + 3
  };
  ConvArgs args;
  Integers rectify_each;

  struct Plan {
    Convolution depthwise;
    int64_t x_channels;
    int64_t y_channels;
    Integers rectify;
  };

  void Describe(Schema& op);
  Plan Infer(Specs& io) const;
  static double Flops(const Plan& plan);
  static Kernel Cpu(const Plan& plan, const CpuDevice& cpu);
};

}  // namespace doppio::ops
