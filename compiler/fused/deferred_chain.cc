#include "doppio/compiler/fused/deferred_chain.h"

#include "doppio/kernels/copy/bytes.h"
#include "doppio/operators/attention/attention.h"

namespace doppio::ops {
namespace {

struct CpuLinks {
  Kernel operator()(const InferredOperator& op) const { return op.entry.cpu(op.params, cpu); }
  Kernel operator()(const Literal& values) const { return PrepareConstant(values); }
  Kernel operator()(const Rearrangement& copy) const { return PrepareRearrangement(copy, cpu); }
  Kernel operator()(const Rotation& rotation) const { return RotaryEmbedding::Cpu(rotation, cpu); }
  Kernel operator()(const SoftmaxAttention& a) const { return PrepareSoftmaxAttention(a, cpu); }
  Kernel operator()(const AttentionParams& p) const { return PrepareAttention(p, cpu); }

  const CpuDevice& cpu;
};

}  // namespace

Kernel DeferredChain::Prepare(const CpuDevice& cpu) const {
  Chain chain = temporaries_;
  for (const Link& link : links_)
    chain.Add(std::visit(CpuLinks{cpu}, link.work), link.inputs, link.outputs);
  return chain.Finish(kernel_name_);
}

}  // namespace doppio::ops
