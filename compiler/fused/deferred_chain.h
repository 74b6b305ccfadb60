// What a fused operator's Infer returns: a chain whose kernels are still to be prepared, for
// whichever device it runs on.
#pragma once

#include <variant>

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/copy/rearrange.h"
#include "doppio/operators/attention/gpu_attention.h"
#include "doppio/operators/attention/rotary.h"

namespace doppio::ops {

// A built-in operator, with what its Infer returned.
struct InferredOperator {
  internal::OpEntry entry;
  std::any params;
};

class DeferredChain {
 public:
  // What a link does. A Literal is written to its output.
  using Work = std::variant<InferredOperator, Literal, Rearrangement, Rotation, SoftmaxAttention,
                            AttentionParams>;

  explicit DeferredChain(std::string kernel_name) : kernel_name_(std::move(kernel_name)) {}

  // These are Chain's.
  Slot Temporary(size_t size) {
    internal::RequireWithinMemoryCap(size);  // So that their sum cannot overflow.
    return temporaries_.Temporary(size);
  }
  void Add(Work work, std::vector<Slot> inputs, std::vector<Slot> outputs) {
    links_.push_back({std::move(work), std::move(inputs), std::move(outputs)});
  }

  void AddCopy(const Rearrangement& copy, Slot from, Slot to) { Add(copy.Merged(), {from}, {to}); }

  Kernel Prepare(const CpuDevice& cpu) const;
  // Nothing, if an operator has no CUDA kernel.
  std::optional<Kernel> Prepare(const CudaDevice& gpu) const;

  TensorSpec output;
  double flops = 0;
  double bytes = 0;

 private:
  struct Link {
    Work work;
    std::vector<Slot> inputs;
    std::vector<Slot> outputs;
  };

  std::string kernel_name_;
  Chain temporaries_;
  std::vector<Link> links_;
};

}  // namespace doppio::ops
