// Internal: a net after the passes. It reads its inputs and weights from a host's blobs, writes to
// none of them, and gives only the outputs that were asked for.
#pragma once

#include "doppio/runtime/graph/graph.h"
#include "doppio/runtime/profile/benchmark.h"

namespace doppio::internal {

struct Optimizer {
  std::span<const Pass> passes;
  // The host's operators, and those that the passes bring.
  const Registry& registry;
};

// Throws if `net` writes to a blob that it has read from outside and that is not one of `inputs`.
void RequireFrozenWeights(const NetDef& net, const Names& inputs);

class OptimizedNet {
 public:
  // `net` has passed CheckNet, and it and `host` must outlive this. The inputs have been fed.
  OptimizedNet(const NetDef& net, Names inputs, Names outputs, Environment& host, Weights& weights,
               const Optimizer& optimizer);
  OptimizedNet(const OptimizedNet&) = delete;

  const Names& inputs() const { return inputs_; }

  // Gets ready for the inputs as they are now. Throws if the user's net does not take them, and is
  // false if only this form of it does not.
  bool Adapt();

  // It can be run after Adapt.
  Net& net() { return *net_; }

  // Its values hold until the next call of Adapt.
  const Tensor& Output(size_t index) const;

  // Adapts before each run.
  Target ToTarget(BenchmarkOptions options);

  const NetDef& def() const { return def_; }

 private:
  void Adopt(const Graph& graph);
  StepLabel LabelOf(const Node& node) const;
  void PlaceValues(const std::map<std::string, TensorSpec>& specs);

  const NetDef& original_;
  Names inputs_;
  Names outputs_;
  Environment& host_;
  const Weights& weights_;

  NetDef def_;
  Names output_values_;
  std::vector<Constant> constants_;
  bool on_cpu_ = true;
  // Those that the passes saw, and those that the arena is planned for.
  std::vector<TensorSpec> first_specs_;
  std::optional<std::vector<TensorSpec>> adapted_specs_;
  Memory arena_;
  Environment environment_;
  std::optional<Net> net_;
};

}  // namespace doppio::internal
