// Internal: what the passes have made of a net. It is valid for inputs of certain names, types and
// ranks, whatever their sizes. Any number of threads may each run a CompiledNet of it.
#pragma once

#include <unordered_set>

#include "doppio/compiler/nested_graphs.h"
#include "doppio/compiler/passes/passes.h"

namespace doppio::internal {

struct CompiledGraph {
  // `net` has passed CheckNet, and must outlive this. The inputs have been fed to `host`.
  CompiledGraph(const NetDef& net, Names inputs, const Names& outputs, Environment& host,
                FrozenWeights& weights,
                std::span<const Pass> passes = doppio::ops::StandardPasses());

  // Whether `spec` has the type and rank that it was compiled for, as input `index`.
  bool Takes(size_t index, const TensorSpec& spec) const;

  // Throws what the user's net would, with the user's names, if it does not take the inputs'
  // shapes.
  void CheckShapes(BlobTable& blobs) const;

  // The value whose memory holds `value`. That is `value` itself, unless it is a view.
  const std::string& OwnerOf(const std::string& value) const;

  // Whether it is a constant, or a result of shape arithmetic. Both are in the host's memory.
  bool FollowsFromShapes(size_t op, int input) const {
    return packed[op]->IsConstant(input) || from_shapes_.contains(ops[op].inputs()[input]);
  }

  // The host's operators and the fused ones.
  Registry registry;
  Names inputs;
  Names outputs;
  NetDef def;
  // The values that are not blobs of the host. The constant is null if an operator writes it.
  NameMap<Constant> values;
  // Where the arena is: the first GPU that the net names, or else the CPU.
  Device device;

  // These have one entry for each operator of `def`.
  std::vector<ParsedOp> ops;
  std::vector<SourceOp> sources;
  std::vector<StepLabel> labels;
  std::vector<std::shared_ptr<PackedWeights>> packed;
  std::vector<std::unique_ptr<NestedGraphs>> nested;  // Null but for a workspace op.
  std::vector<bool> is_shape_arithmetic;              // It runs on the CPU, once for each shape.

 private:
  void Add(const Graph& graph, const Node& node);
  bool IsShapeArithmetic(const Graph& graph, const Node& node) const;

  const NetDef& original_;
  std::vector<ParsedOp> original_ops_;
  std::vector<TensorSpec> first_inputs_;
  std::map<std::string, TensorSpec> released_weights_;
  NameMap<std::string> owners_;
  std::unordered_set<std::string> from_shapes_;
};

std::vector<TensorSpec> SpecsOf(const Names& names, BlobTable& blobs);

}  // namespace doppio::internal
