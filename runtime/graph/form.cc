#include "doppio/runtime/graph/form.h"

#include <unordered_set>

#include "doppio/base/text.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/shape_inference.h"

namespace doppio::internal {
namespace {

void RequireFrozenWeights(const NetDef& net, const Names& inputs) {
  const std::unordered_set<std::string_view> fed(inputs.begin(), inputs.end());
  for (const std::string& name : OverwrittenInputs(net)) {
    Require(fed.contains(name),
            "the net writes to its weight '{}', so it cannot be optimised; run it in a Workspace, "
            "or without --opt",
            name);
  }
}

StepLabel LabelOf(const Node& node, const NetDef& original) {
  if (node.origins().empty()) return {node.def().type(), node.output(), std::vector<int>()};
  std::vector<int> holds;
  Names types;
  for (const Origin& origin : node.origins()) {
    holds.push_back(origin.index);
    types.push_back(original.op(origin.index).type());
  }
  const OperatorDef& first = original.op(holds[0]);
  const bool named = !first.name().empty() || first.output().empty();
  return {Join(types, "+"), named ? first.name() : first.output(0), holds};
}

}  // namespace

std::vector<TensorSpec> SpecsOf(const Names& names, BlobTable& blobs) {
  std::vector<TensorSpec> specs;
  specs.reserve(names.size());
  for (const std::string& name : names) specs.push_back(blobs.Find(name)->tensor().spec());
  return specs;
}

Form::Form(const NetDef& net, Names inputs, const Names& outputs, Environment& host,
           Weights& weights, const Optimizer& optimizer)
    : original(net),
      weights(weights),
      registry(optimizer.registry),
      inputs(std::move(inputs)),
      input_specs(SpecsOf(this->inputs, *host.blobs)) {
  RequireFrozenWeights(net, this->inputs);
  InferShapes(net, {}, *host.blobs, host.registry);  // Its errors have the user's names.

  const ScopedThreads threads(host.threads);
  Graph graph(net, this->inputs, outputs, host, weights, registry);
  for (const Pass pass : optimizer.passes) pass(graph);
  Adopt(graph);
  weights.Keep();
}

void Form::Adopt(const Graph& graph) {
  const auto add_value = [&](const std::string& name) {
    if (!graph.IsExternal(name)) values.try_emplace(name, graph.constant(name));
  };
  def.set_name(original.name());
  for (const Argument& arg : original.arg()) {
    if (!arg.has_n()) *def.add_arg() = arg;
  }
  for (const Node& node : graph.nodes()) {
    *def.add_op() = node.def();
    origins.push_back(node.first_origin());
    labels.push_back(LabelOf(node, original));
    on_cpu &= node.on_cpu();
    std::for_each(node.def().input().begin(), node.def().input().end(), add_value);
    std::for_each(node.def().output().begin(), node.def().output().end(), add_value);
  }
  outputs = graph.outputs();
  std::for_each(outputs.begin(), outputs.end(), add_value);
  def.mutable_external_input()->Add(inputs.begin(), inputs.end());
  def.mutable_external_output()->Add(outputs.begin(), outputs.end());
}

}  // namespace doppio::internal
