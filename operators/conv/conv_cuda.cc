#include "doppio/kernels/conv/layer_cuda.h"
#include "doppio/operators/conv/devices.h"

namespace doppio::ops {

Kernel PreparePass(ConvPass pass, const Convolution& conv, bool bias, const CudaDevice& gpu) {
  if (pass != ConvPass::kForward) return PrepareConvPass(pass, conv, gpu);
  return Rewired(PrepareConvLayer({.conv = conv, .shift = bias}, gpu),
                 {In(0), In(1), Chain::None(), In(2)}, {Out(0)});
}

std::optional<Kernel> ConvForward::Cuda(const ConvParams& params, const CudaDevice& gpu) {
  return PrepareConv(params, gpu);
}

std::optional<Kernel> ConvBackward::Cuda(const ConvGradientParams& params, const CudaDevice& gpu) {
  return PrepareConvGradient(params, gpu);
}

}  // namespace doppio::ops
