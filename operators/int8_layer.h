// What Int8FC and the Int8 convolutions share: quantised weights, a bias and an epilogue.
#pragma once

#include "doppio/kernels/gemm/integer.h"
#include "doppio/operators/quantized.h"

namespace doppio::ops {

struct Int8Layer {
  enum Input : uint8_t { kX, kW, kBias, kResidual };

  Shape y;
  // The scale of `a` is that of the sums: X's times W's.
  Requantization requantization;
  int32_t w_zero_point;
  bool bias;

  // (X, W, b, residual) -> (Y), from a kernel for IntegerInput. `pack` writes `bytes`.
  Kernel WithPacking(Kernel product, int64_t bytes,
                     std::function<void(const IntegerWeights&, void* packed)> pack) const;
};

struct Int8LayerArgs {
  bool relu = false;
  ResultQuantization result;

  void Describe(Schema& op, std::string_view x_doc, std::string_view w_doc);
  // Sets the output, whose channels are the last axis of `y`.
  Int8Layer Infer(Specs& io, const Shape& y) const;
};

}  // namespace doppio::ops
