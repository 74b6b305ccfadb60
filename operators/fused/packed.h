// Conv and FC as the passes leave them: with packed weights, channels last, and an Epilogue.
#pragma once

#include "doppio/operators/conv/direct.h"
#include "doppio/operators/linear/gemm.h"

namespace doppio::ops {

struct PackedLayer {
  enum Input : uint8_t { kX, kFilters, kScale, kShift, kResidual };

  Clamp clamp;

 protected:
  void DescribeEpilogue(Schema& op);
  static void SetResult(Specs& io, const Shape& shape);
};

// The convolution of `x` with the packed filters at position `filters`, whose scale comes next.
Convolution ResolvePacked(const ConvArgs& args, const InputSpec& x, const Specs& io, int filters);

struct PackedConv : PackedLayer {
  static constexpr std::string_view kName = "PackedConv";
  static constexpr std::string_view kDoc = "clamp(Conv(X) * scale + shift + residual) in NHWC.";
  ConvArgs args;
  // For a part of a Concat. Y is then that wide, and its other channels are those of the input that
  // stands in the residual's place, if there is one.
  int64_t first_channel = 0;
  int64_t all_channels = 0;

  struct Plan {
    Convolution conv;
    Clamp clamp;
    int64_t first_channel;
    bool residual;
  };

  void Describe(Schema& op);
  Plan Infer(Specs& io) const;
  static double Flops(const Plan& plan) { return Conv::Flops({plan.conv, /*bias=*/true}); }
  static double Bytes(const Plan& plan);
  static Kernel Cpu(const Plan& plan, const CpuDevice& cpu);
};

struct PackedFC : PackedLayer {
  static constexpr std::string_view kName = "PackedFC";
  static constexpr std::string_view kDoc = "clamp(FC(X) * scale + shift + residual).";
  int64_t axis = 1;

  struct Plan {
    Gemm gemm;
    Clamp clamp;
  };

  void Describe(Schema& op);
  Plan Infer(Specs& io) const;
  static double Flops(const Plan& plan) { return plan.gemm.Flops(); }
  static Kernel Cpu(const Plan& plan, const CpuDevice& cpu);
};

inline Epilogue EpilogueOf(const Buffers& io, Clamp clamp) {
  return {io.in<float>(PackedLayer::kScale), io.in<float>(PackedLayer::kShift),
          io.in<float>(PackedLayer::kResidual), clamp};
}

}  // namespace doppio::ops
