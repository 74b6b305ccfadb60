// What a fused operator's Infer returns: a chain whose kernels are still to be prepared.
#pragma once

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/copy/rearrange.h"

namespace doppio::ops {

class DeferredChain {
 public:
  using PrepareLink = std::function<Kernel(const CpuDevice&)>;

  explicit DeferredChain(std::string kernel_name) : kernel_name_(std::move(kernel_name)) {}

  // These are Chain's.
  Slot Temporary(size_t size) {
    internal::RequireWithinMemoryCap(size);  // So that their sum cannot overflow.
    return temporaries_.Temporary(size);
  }
  void Add(PrepareLink prepare, std::vector<Slot> inputs, std::vector<Slot> outputs) {
    links_.push_back({std::move(prepare), std::move(inputs), std::move(outputs)});
  }

  void AddCopy(const Rearrangement& copy, Slot from, Slot to) {
    Add([copy = copy.Merged()](const CpuDevice& cpu) { return PrepareRearrangement(copy, cpu); },
        {from}, {to});
  }

  Kernel Prepare(const CpuDevice& cpu) const {
    Chain chain = temporaries_;
    for (const Link& link : links_) chain.Add(link.prepare(cpu), link.inputs, link.outputs);
    return chain.Finish(kernel_name_);
  }

  TensorSpec output;
  double flops = 0;
  double bytes = 0;

 private:
  struct Link {
    PrepareLink prepare;
    std::vector<Slot> inputs;
    std::vector<Slot> outputs;
  };

  std::string kernel_name_;
  Chain temporaries_;
  std::vector<Link> links_;
};

}  // namespace doppio::ops
