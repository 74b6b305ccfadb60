// Internal: what the passes have made of a net, for inputs of certain names, types and ranks. It
// never changes, so any number of threads may each run an OptimizedNet of it.
#pragma once

#include "doppio/runtime/graph/graph.h"

namespace doppio::internal {

struct Optimizer {
  std::span<const Pass> passes;
  // The host's operators, and those that the passes bring.
  const Registry& registry;
};

struct Form {
  // `net` has passed CheckNet, and it and `weights` must outlive this. The inputs have been fed.
  Form(const NetDef& net, Names inputs, const Names& outputs, Environment& host, Weights& weights,
       const Optimizer& optimizer);

  const NetDef& original;
  const Weights& weights;
  const Registry& registry;
  Names inputs;
  // As the passes saw them.
  std::vector<TensorSpec> input_specs;

  NetDef def;
  std::vector<Origin> origins;
  std::vector<StepLabel> labels;
  // Those that are not the host's blobs. One that an operator writes has no constant.
  NameMap<Constant> values;
  Names outputs;
  bool on_cpu = true;
  std::shared_ptr<PackedPool> packed = std::make_shared<PackedPool>();

 private:
  void Adopt(const Graph& graph);
};

std::vector<TensorSpec> SpecsOf(const Names& names, BlobTable& blobs);

}  // namespace doppio::internal
