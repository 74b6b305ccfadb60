// Internal: operators that work on the workspace, as Load and If do. In place of Infer and a kernel
// they have `Action Prepare(const ActionSite&) const`, which is called before their first run.
#pragma once

#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/net.h"

namespace doppio::internal {

struct ActionSite {
  Environment& environment;
  // Inputs may have no value, and outputs may be left as they are.
  std::span<Blob* const> inputs;
  std::span<Blob* const> outputs;
  Device device;
  // What the user's net calls those blobs, and whether the passes have renamed them since.
  BlobNames names;
  bool renamed;
};

template <class Op>
class ErasedAction final : public AnyOperator {
 public:
  static constexpr OpEntry Entry() {
    return {Op::kName, Op::kDoc, /*differentiable=*/false,
            []() -> std::unique_ptr<AnyOperator> { return std::make_unique<ErasedAction>(); }};
  }

  void Describe(Schema& schema) override { op_.Describe(schema); }
  AnyPlan Infer(Specs&) const override { throw ValuesUnknown(); }
  void Gradient(Backward&) const override {}
  Action PrepareAction(const ActionSite& site) const override { return op_.Prepare(site); }

 private:
  Op op_;
};

}  // namespace doppio::internal
