// Builds the operators' kernels, for any device, out of that device's three convolution passes.
#pragma once

#include "doppio/kernels/gemm/gemm.h"
#include "doppio/kernels/map/binary.h"
#include "doppio/operators/conv/conv.h"

namespace doppio::ops {

// For a convolution that is not empty. The forward pass may take a bias as its third input.
Kernel PreparePass(ConvPass pass, const Convolution& conv, bool bias, const CpuDevice& cpu);
Kernel PreparePass(ConvPass pass, const Convolution& conv, bool bias, const CudaDevice& gpu);

// Adds the chain's third input, the bias, to its output.
void AddBias(Chain& chain, const ChannelView& y, const auto& device) {
  const Broadcast shapes = {DType::kFloat32, y.shape(), y.channel_shape(), y.shape()};
  chain.Add(PrepareBinary(Arithmetic::kAdd, shapes, device), {Out(0), In(2)}, {Out(0)});
}

Kernel PrepareConv(const ConvParams& params, const auto& device) {
  const ChannelView y = params.y();
  if (params.conv.empty())
    return PrepareBiasFill(params.bias, y.channel_shape(), y.shape(), device);
  if (!params.transposed) return PreparePass(ConvPass::kForward, params.conv, params.bias, device);
  Convolution conv = params.conv;
  conv.direct_only = true;  // ConvTranspose has no engine with which to ask for it.
  const Kernel products = PreparePass(ConvPass::kInputGradient, conv, /*bias=*/false, device);
  Chain chain;
  chain.Add(products, {In(1), In(0)}, {Out(0)});
  if (params.bias) AddBias(chain, y, device);
  return chain.Finish(products.name);
}

Kernel PrepareConvGradient(const ConvGradientParams& params, const auto& device) {
  const Convolution& conv = params.forward.conv;
  const bool transposed = params.forward.transposed;
  const AffineGradients& wanted = params.wanted;
  const Slot x = In(0);
  const Slot w = In(1);
  const Slot dy = In(2);
  const Slot dw = Out(0);
  const Slot dx = wanted.dx ? Out(*wanted.dx) : Chain::None();
  Chain chain;
  // A library would sum db in float32, which over a large batch misses the promised accuracy.
  if (wanted.db)
    chain.Add(PrepareReduction(params.BiasGradient(), device), {dy}, {Out(*wanted.db)});
  if (conv.empty()) {
    const int64_t x_elements = (transposed ? conv.output() : conv.input()).elements();
    chain.Add(PrepareZeros(conv.filters * conv.depth() * sizeof(float), device), {}, {dw});
    if (wanted.dx) chain.Add(PrepareZeros(x_elements * sizeof(float), device), {}, {dx});
    return chain.Finish("zeros");
  }
  const Kernel filter_pass = PreparePass(ConvPass::kFilterGradient, conv, /*bias=*/false, device);
  chain.Add(filter_pass, transposed ? std::vector{dy, x} : std::vector{x, dy}, {dw});
  if (wanted.dx) {
    const ConvPass pass = transposed ? ConvPass::kForward : ConvPass::kInputGradient;
    const Kernel input_pass = PreparePass(pass, conv, /*bias=*/false, device);
    chain.Add(input_pass, transposed ? std::vector{dy, w} : std::vector{w, dy}, {dx});
  }
  return chain.Finish(filter_pass.name);
}

}  // namespace doppio::ops
