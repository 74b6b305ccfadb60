#include "doppio/compiler/fused/packed.h"
#include "doppio/kernels/conv/layer_cuda.h"

namespace doppio::ops {
namespace {

Kernel WithAnyBroadcast(const Kernel& layer, const PackedLayer::BroadcastResidual& broadcast,
                        const CudaDevice& gpu) {
  if (!broadcast) return layer;
  return WithBroadcastResidual(layer, *broadcast, ElementwiseChain::Cuda(*broadcast, gpu));
}

}  // namespace

Kernel PackedConv::Cuda(const Params& params, const CudaDevice& gpu) {
  Require(params.conv.other_channels == 0, "a GPU cannot write a convolution into a Concat");
  const ConvLayer layer = {.conv = params.conv,
                           .filter_type = params.filter_type,
                           .scale = params.on_gpu.scales,
                           .shift = params.on_gpu.shifts,
                           .residual = params.residual,
                           .clamp = params.clamp};
  return WithAnyBroadcast(PrepareConvLayer(layer, gpu), params.broadcast, gpu);
}

Kernel PackedFC::Cuda(const Params& params, const CudaDevice& gpu) {
  const GemmParams& gemm = params.gemm;
  std::vector<Slot> inputs = {In(kX), In(kFilters)};
  if (gemm.scale) inputs.push_back(In(kScale));
  if (gemm.bias) inputs.push_back(In(kShift));
  if (gemm.residual) inputs.push_back(In(kResidual));
  return WithAnyBroadcast(Rewired(PrepareGemm(gemm, gpu), inputs, {Out(0)}), params.broadcast, gpu);
}

}  // namespace doppio::ops
