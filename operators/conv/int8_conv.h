// Convolution and its transpose on quantised tensors.
#pragma once

#include "doppio/operators/conv/conv.h"
#include "doppio/operators/int8_layer.h"

namespace doppio::ops {

struct Int8Convolution {
  enum Kind : uint8_t { kPlain, kRelu, kTransposed };

  explicit Int8Convolution(Kind kind) : layer{kind == kRelu}, args{kind == kTransposed} {}

  Int8LayerArgs layer;
  ConvArgs args;

  struct Params {
    ConvParams sizes;
    Int8Layer layer;
  };

  void DescribeLayer(Schema& op);
  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) { return Conv::Flops(params.sizes); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

using Int8Conv = Named<"Int8Conv", With<Int8Convolution, Int8Convolution::kPlain>,
                       "Conv on quantised tensors, in NHWC. Its sums are exact.">;
using Int8ConvRelu = Named<"Int8ConvRelu", With<Int8Convolution, Int8Convolution::kRelu>,
                           "Int8Conv, and then Relu.">;
using Int8ConvTranspose =
    Named<"Int8ConvTranspose", With<Int8Convolution, Int8Convolution::kTransposed>,
          "ConvTranspose on quantised tensors, in NHWC. Its sums are exact.">;

}  // namespace doppio::ops
