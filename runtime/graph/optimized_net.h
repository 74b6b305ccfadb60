// Internal: runs a Form, for one thread at a time. It reads its inputs and weights from a host's
// blobs, writes to none of them, and gives only the outputs that were asked for.
#pragma once

#include "doppio/runtime/graph/form.h"
#include "doppio/runtime/net/shape_inference.h"
#include "doppio/runtime/profile/benchmark.h"

namespace doppio::internal {

class OptimizedNet {
 public:
  // `host` must outlive this. Nets with different `number`s draw different random numbers.
  OptimizedNet(std::shared_ptr<const Form> form, Environment& host, uint64_t number = 0);

  // Also makes the form, and adapts.
  OptimizedNet(const NetDef& net, Names inputs, const Names& outputs, Environment& host,
               Weights& weights, const Optimizer& optimizer);
  OptimizedNet(const OptimizedNet&) = delete;

  const std::shared_ptr<const Form>& form() const { return form_; }

  // Gets ready for the inputs as they are now. Throws if the user's net does not take them, and is
  // false if only this form of it does not.
  bool Adapt();

  // Until the next call of Adapt, an operator writes the output there and not into the arena. Does
  // nothing for an output that has no place in the arena, or another spec or device.
  void Redirect(size_t output, const MutableTensorView& view);

  // It can be run after Adapt.
  Net& net() { return *net_; }

  // Its values hold until the next call of Adapt.
  const Tensor& Output(size_t index) const { return outputs_[index].blob->tensor(); }

  // Adapts before each run.
  Target ToTarget(BenchmarkOptions options);

 private:
  struct Result {
    Blob* blob;
    void* place = nullptr;  // In the arena.
  };

  void PlaceValues(std::span<const ParsedOp* const> ops, const SpecsByName& specs);

  std::shared_ptr<const Form> form_;
  Environment& host_;
  // Those that the arena is planned for.
  std::optional<std::vector<TensorSpec>> adapted_specs_;
  Memory arena_;
  Environment environment_;
  std::vector<Result> outputs_;
  std::optional<Net> net_;
};

}  // namespace doppio::internal
