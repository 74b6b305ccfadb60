// Internal: workspace ops, the operators that work on blobs and not on buffers, as Load and If do.
// In place of Infer and a kernel they have the first of these, and those that hold nets the others:
//
//   void Run(const WorkspaceOpContext&);             may keep state from run to run
//   void Infer(Specs&) const;                        optional; the specs of its outputs
//   SpecsByName InferNested(const InferNet&) const;  the specs of all that its nets write
//   void Gradient(Backward&) const;                  see EmitWithBackwardNets
//
// One that gives other values at each run says so with `bool Draws() const`, and gets a seed.
#pragma once

#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/net.h"
#include "doppio/runtime/net/shape_inference.h"

namespace doppio::internal {

struct WorkspaceOpContext {
  Environment& environment;
  // Inputs may have no value, and outputs may be left as they are.
  std::span<Blob* const> inputs;
  std::span<Blob* const> outputs;
  Device device;
  // What the user's net calls those blobs, and whether the passes have renamed them since.
  BlobNames names;
  bool renamed;
  // Only in a compiled net: see compiler/nested_graphs.h.
  NestedGraphs* nested;
  uint64_t seed;  // For an operator that Draws.
};

// Returns the spec, after `net` has run, of each blob that any of the operator's nets writes. The
// net starts from the blobs as they are before the operator.
using InferNet = std::function<SpecsByName(const NetDef& net)>;

class AnyWorkspaceOp : public AnyOperator {
 public:
  // Returns what a step calls at each run. It has a copy of the operator, and so its own state.
  virtual std::function<void()> Bind(const WorkspaceOpContext& context) const = 0;
  virtual SpecsByName InferNested(const InferNet& infer) const = 0;
  // Whether it uses only its inputs and outputs, so that a plan can run other nets beside it. Such
  // an operator says `static constexpr bool kOnlyItsBlobs = true`.
  virtual bool UsesOnlyItsBlobs() const = 0;
};

inline const AnyWorkspaceOp& WorkspaceOpOf(const ParsedOp& op) {
  return static_cast<const AnyWorkspaceOp&>(op.instance());
}

template <class Op>
class WorkspaceOp final : public AnyWorkspaceOp {
 public:
  static constexpr OpEntry Entry() {
    return {Op::kName, Op::kDoc, Differentiable<Op>,
            []() -> std::unique_ptr<AnyOperator> { return std::make_unique<WorkspaceOp>(); }};
  }

  void Describe(Schema& schema) override { op_.Describe(schema); }
  std::function<void()> Bind(const WorkspaceOpContext& context) const override {
    return [op = op_, context]() mutable { op.Run(context); };
  }
  AnyParams Infer(Specs& specs) const override {
    if constexpr (requires { op_.Infer(specs); }) {
      op_.Infer(specs);
      return {};
    }
    throw ValuesUnknown();
  }
  SpecsByName InferNested(const InferNet& infer) const override {
    if constexpr (requires { op_.InferNested(infer); }) return op_.InferNested(infer);
    return {};
  }
  bool UsesOnlyItsBlobs() const override {
    return requires { Op::kOnlyItsBlobs; };
  }
  void Gradient(Backward& backward) const override {
    if constexpr (Differentiable<Op>) op_.Gradient(backward);
  }
  bool Draws() const override {
    if constexpr (requires { op_.Draws(); }) return op_.Draws();
    return false;
  }

 private:
  Op op_;
};

template <class... Op>
inline constexpr std::array kWorkspaceOps = {WorkspaceOp<Op>::Entry()...};

}  // namespace doppio::internal
