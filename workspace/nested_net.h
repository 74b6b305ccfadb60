// Internal: a net inside a workspace op, called like a function. It is given its *parameters*, may
// read the blobs around the operator, and leaves *results*. All that it writes is its own. In a
// compiled net it is compiled too.
#pragma once

#include "doppio/compiler/nested_graphs.h"
#include "doppio/runtime/net/workspace_op.h"

namespace doppio::internal {

class NestedNet {
 public:
  virtual ~NestedNet() = default;

  // `arguments` has a value for each parameter. `spare` may have memory for the first few results,
  // which is used where it fits. Throws OperatorError for an operator of the net.
  virtual void Run(std::span<const Tensor* const> arguments, std::span<Tensor> spare) = 0;

  // Valid until the next run. If the net does not own it, it is an argument or an outer blob.
  virtual const Tensor& Result(size_t index) const = 0;
  virtual bool OwnsResult(size_t index) const = 0;
};

// For `net`, which is the operator's `argument`. `context` must outlive the result.
std::shared_ptr<NestedNet> MakeNestedNet(const WorkspaceOpContext& context,
                                         std::string_view argument, const NetDef& net,
                                         const Names& parameters, const Names& results);

// A net that names no device runs on that of its operator.
NetDef OnDeviceOf(const WorkspaceOpContext& context, NetDef net);

}  // namespace doppio::internal
