#include "doppio/compiler/fused/deferred_chain.h"
#include "doppio/kernels/copy/copy_kernels.h"
#include "doppio/kernels/cuda/host.h"

namespace doppio::ops {
namespace {

struct CudaLinks {
  using Result = std::optional<Kernel>;

  Result operator()(const InferredOperator& op) const {
    auto& plugin = static_cast<internal::CudaBackend&>(*DoppioCudaBackend(DOPPIO_VERSION));
    return plugin.Prepare(op.entry.name, op.params, gpu);
  }
  Result operator()(const Literal& values) const {
    return Kernel{"constant", [values](const Buffers& io) {
                    cuda::WriteBytes(QueueOf(io), values->data(), values->spec().bytes(),
                                     io.outputs[0]);
                  }};
  }
  Result operator()(const Rearrangement& copy) const { return PrepareRearrangement(copy, gpu); }
  Result operator()(const Rotation& rotation) const { return RotaryEmbedding::Cuda(rotation, gpu); }
  Result operator()(const SoftmaxAttention& a) const { return PrepareGpuSoftmaxAttention(a, gpu); }
  Result operator()(const AttentionParams& p) const { return PrepareGpuAttention(p, gpu); }

  const CudaDevice& gpu;
};

}  // namespace

std::optional<Kernel> DeferredChain::Prepare(const CudaDevice& gpu) const {
  Chain chain = temporaries_;
  for (const Link& link : links_) {
    std::optional<Kernel> kernel = std::visit(CudaLinks{gpu}, link.work);
    if (!kernel) return std::nullopt;
    chain.Add(std::move(*kernel), link.inputs, link.outputs);
  }
  return chain.Finish(kernel_name_);
}

}  // namespace doppio::ops
