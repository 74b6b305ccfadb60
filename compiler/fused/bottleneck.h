// MobileNet's block: a 1x1 convolution that widens, a depthwise one, and a 1x1 that narrows. Done a
// few rows at a time, the two wide images between them never leave the cache.
#pragma once

#include "doppio/compiler/fused/packed.h"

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
  // The arguments of each layer's clamp.
  static constexpr std::array kLows = {"low_0", "low_1", "low_2"};
  static constexpr std::array kHighs = {"high_0", "high_1", "high_2"};
  std::array<Clamp, 3> clamps;
  bool broadcast_residual = false;

  struct Params {
    Convolution depthwise;
    int64_t x_channels;
    int64_t y_channels;
    std::array<Clamp, 3> clamps;
    PackedLayer::BroadcastResidual broadcast;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

}  // namespace doppio::ops
