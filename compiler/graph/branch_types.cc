// Finds the types and ranks of an If's outputs. Either branch may run, so only what they agree on
// is known.
#include "doppio/compiler/graph/graph.h"

namespace doppio::internal {

void Graph::InferThroughBranches(const Node& node) {
  int known = 0;
  for (const std::string& name : node.def().input()) {
    const Value& input = values_.at(name);
    if (input.type.rank && input.sample.spec.dtype != DType::kUndefined) ++known;
    if (input.constant) ++known;
  }
  if (std::exchange(node.known_inputs_, known) == known) return;

  const std::vector<Value> first = InferBranch(node, node.Arg<Subnet>("then_net"));
  const std::vector<Value> second = InferBranch(node, node.Arg<Subnet>("else_net"));
  for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    const ValueType& type = first[i].type;
    if (type.dtype == DType::kUndefined || type.dtype != second[i].type.dtype) continue;
    Value& output = values_.at(node.output(static_cast<int>(i)));
    output.type.dtype = type.dtype;
    if (!type.rank || type.rank != second[i].type.rank) continue;
    output.type.rank = type.rank;
    // A sample from the branch that will not run could make a later operator fail.
    if (first[i].sample.spec == second[i].sample.spec) output.sample = {first[i].sample.spec};
  }
}

// One for each of the node's outputs. None, if the branch does not take the samples.
std::vector<Graph::Value> Graph::InferBranch(const Node& node, const Subnet& branch) const try {
  const NetDef& net = branch ? *branch : NetDef::default_instance();
  const BlobNames& names = *node.sources().at(0).names;
  Environment host = {registry_, std::make_shared<BlobTable>(), host_.threads, host_.cancelled};
  for (const Names& all : {FreeInputs(net), names.outputs}) {
    for (const std::string& name : all) host.blobs->Own(name);
  }
  Names fed;
  for (int i = 0; i < node.input_count(); ++i) {
    const Value& input = values_.at(node.input(i));
    Blob& blob = host.blobs->Own(names.inputs[i]);
    if (const Constant& constant = input.constant) {
      blob.Set(Borrowed(constant->spec(), constant->data(), constant->device()));
    } else if (input.type.rank) {
      blob.Set(Borrowed(input.sample.spec, nullptr));  // A graph reads only the specs of inputs.
      fed.push_back(names.inputs[i]);
    }
  }
  FrozenWeights weights(*host.blobs);
  const Graph inner(net, fed, names.outputs, host, weights, registry_);
  std::vector<Value> outputs;
  for (const std::string& name : inner.outputs())
    outputs.push_back({.type = inner.type(name), .sample = {inner.values_.at(name).sample.spec}});
  return outputs;
} catch (const OperatorError&) {
  return {};
}

}  // namespace doppio::internal
