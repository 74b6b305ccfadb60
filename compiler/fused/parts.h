// The base of fused operators that carry the operators which they replace. Those are the *parts*.
// They define the shapes and the errors, and they run in turn for a shape that the fused kernel
// does not take. So a pass may fuse what it can only check once the sizes are known.
//
// Some parts are *shape arithmetic*, such as the Shape, Gather and Concat before a Reshape. Those
// are evaluated while the shapes are inferred, and cost nothing in a run.
#pragma once

#include <deque>
#include <mutex>

#include "doppio/compiler/fused/deferred_chain.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::ops {

struct InferredPart;

// A value that a part reads or writes. It has one of the three sources.
struct PartValue : TensorSpec {
  std::optional<int> input;  // Of the fused operator.
  Literal elements;          // Of a constant, or from shape arithmetic.
  const InferredPart* writer = nullptr;
};

// A part for one set of shapes.
struct InferredPart {
  const internal::ParsedOp& op;
  std::vector<const PartValue*> inputs;
  std::vector<const PartValue*> outputs;
  // What Infer took and gave.
  std::vector<internal::InferredInput> specs;
  internal::Inference inference;

  template <class... Op>
  bool Is() const {
    return (op.As<Op>() || ...);
  }
  template <class Params>
  const Params& params() const {
    return std::any_cast<const Params&>(inference.params);
  }
};

// Where a chain's kernels find a value that no part has to compute. They read `elements` of it.
Slot SlotToRead(const PartValue& value, int64_t elements, DeferredChain& chain);

class FusedParts {
 public:
  using Params = std::shared_ptr<const DeferredChain>;

  void Describe(Schema& op);
  static double Flops(const Params& chain) { return chain->flops; }
  static double Bytes(const Params& chain) { return chain->bytes; }
  static Kernel Cpu(const Params& chain, const CpuDevice& cpu) { return chain->Prepare(cpu); }
  static std::optional<Kernel> Cuda(const Params& chain, const CudaDevice& gpu) {
    return chain->Prepare(gpu);
  }

 protected:
  // Is given the last part's output. It returns nothing to let the parts run in turn.
  using Planner = std::optional<DeferredChain> (*)(const PartValue& result);

  Params InferWith(Planner planner, Specs& io) const;

 private:
  DeferredChain Plan(Planner planner, const Specs& io) const;
  void Parse() const;

  internal::Subnet parts_;
  Integers positions_;
  Integers arithmetic_;

  // Equal for two operators whose parts differ only in their names.
  mutable std::shared_ptr<const std::string> structure_;
  mutable std::once_flag comparing_;
  // Most operators find every chain made by an earlier layer, and never need these.
  mutable std::vector<internal::ParsedOp> parsed_;
  mutable std::vector<Literal> constants_;
  mutable std::once_flag parsing_;
};

}  // namespace doppio::ops
