// The parts of a convolution that are the same on every device: all but the products.
#pragma once

#include "doppio/operators/common/bytes.h"
#include "doppio/operators/common/chain.h"
#include "doppio/operators/conv/conv.h"

namespace doppio::ops {

inline bool HasNoProducts(const Convolution& conv) {
  return conv.input().elements() == 0 || conv.output().elements() == 0;
}

// (X, W, b) -> (Y)
Kernel PrepareWithoutProducts(const Conv::Plan& plan, const auto& device) {
  const ChannelView y = plan.conv.output();
  if (!plan.bias) return PrepareZeros(y.elements() * sizeof(float), device);
  return Rewired(PrepareRepeat(DType::kFloat32, y.channel_shape(), y.shape(), device),
                 {Chain::In(2)}, {Chain::Out(0)});
}

// () -> (dW, and dX if wanted)
Kernel PrepareZeroGradients(const Convolution& conv, bool with_dx, const auto& device) {
  Chain chain;
  chain.Add(PrepareZeros(conv.filters * conv.taps() * sizeof(float), device), {}, {Chain::Out(0)});
  if (with_dx) {
    chain.Add(PrepareZeros(conv.input().elements() * sizeof(float), device), {}, {Chain::Out(1)});
  }
  return chain.Finish("zeros");
}

// Makes ConvGradient of `products`: (X, W, dY) -> (dW, and dX if wanted). The libraries would sum
// db in float32, which over a large batch misses the promised accuracy.
Kernel WithBiasGradient(const ConvGradient::Plan& plan, const Kernel& products,
                        const auto& device) {
  Chain chain;
  if (const auto db = plan.wanted.db) {
    chain.Add(PrepareReduction(plan.BiasGradient(), device), {Chain::In(2)}, {Chain::Out(*db)});
  }
  std::vector<Slot> outputs = {Chain::Out(0)};
  if (const auto dx = plan.wanted.dx) outputs.push_back(Chain::Out(*dx));
  chain.Add(products, {Chain::In(0), Chain::In(1), Chain::In(2)}, outputs);
  return chain.Finish(products.name);
}

}  // namespace doppio::ops
