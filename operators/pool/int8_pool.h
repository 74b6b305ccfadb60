// Pooling on quantised tensors.
#pragma once

#include "doppio/operators/pool/pool.h"
#include "doppio/operators/quantized.h"

namespace doppio::ops {

struct Int8Pooling {
  enum Kind : uint8_t { kMax, kMaxRelu, kAverage, kAverageRelu };

  explicit Int8Pooling(Kind kind)
      : args(kind == kMax || kind == kMaxRelu ? PoolArgs::kMax : PoolArgs::kAverage),
        relu(kind == kMaxRelu || kind == kAverageRelu) {}

  PoolArgs args;
  bool relu;
  std::optional<int64_t> count_include_pad;
  ResultQuantization result;

  struct Params {
    Pooling pooling;
    Quantization x;
    Quantization y;
    Clamp clamp;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) { return params.pooling.Flops(); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

using Int8MaxPool = Named<"Int8MaxPool", With<Int8Pooling, Int8Pooling::kMax>,
                          "MaxPool on a quantised tensor, in NHWC.">;
using Int8MaxPoolRelu = Named<"Int8MaxPoolRelu", With<Int8Pooling, Int8Pooling::kMaxRelu>,
                              "Int8MaxPool, and then Relu.">;
using Int8AveragePool = Named<"Int8AveragePool", With<Int8Pooling, Int8Pooling::kAverage>,
                              "AveragePool on a quantised tensor, in NHWC.">;
using Int8AveragePoolRelu =
    Named<"Int8AveragePoolRelu", With<Int8Pooling, Int8Pooling::kAverageRelu>,
          "Int8AveragePool, and then Relu.">;

}  // namespace doppio::ops
