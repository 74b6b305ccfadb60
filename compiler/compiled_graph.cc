#include "doppio/compiler/compiled_graph.h"

#include "doppio/base/lists.h"
#include "doppio/base/text.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/placement.h"
#include "doppio/runtime/net/shape_inference.h"
#include "doppio/runtime/op/short_list.h"

namespace doppio::internal {
namespace {

void RequireFrozenWeights(const NetDef& net, const Names& inputs) {
  for (const std::string& name : OverwrittenInputs(net)) {
    Require(Contains(inputs, name),
            "the net writes to its weight '{}', so it cannot be compiled; run it in a Workspace, "
            "or without --opt",
            name);
  }
}

StepLabel LabelOf(const Node& node, const NetDef& original) {
  if (node.sources().empty()) return {node.def().type(), node.output(), std::vector<int>()};
  std::vector<int> positions;
  Names types;
  Names names;
  for (const SourceOp& source : node.sources()) {
    positions.push_back(source.index);
    const OperatorDef& op = original.op(source.index);
    types.push_back(op.type());
    if (!op.name().empty() && !Contains(names, op.name())) names.push_back(op.name());
  }
  const OperatorDef& first = original.op(positions[0]);
  const bool named = !first.name().empty() || first.output().empty();
  return {Join(types, "+"), named ? first.name() : first.output(0), positions, names};
}

}  // namespace

std::vector<TensorSpec> SpecsOf(const Names& names, BlobTable& blobs) {
  std::vector<TensorSpec> specs;
  specs.reserve(names.size());
  for (const std::string& name : names) specs.push_back(blobs.Find(name)->tensor().spec());
  return specs;
}

CompiledGraph::CompiledGraph(const NetDef& net, Names inputs, const Names& outputs,
                             Environment& host, FrozenWeights& weights,
                             std::span<const Pass> passes)
    : registry(doppio::ops::FusedOperators(), &host.registry),
      inputs(std::move(inputs)),
      device(FirstGpuOf(net)),
      original_(net),
      first_inputs_(SpecsOf(this->inputs, *host.blobs)) {
  RequireFrozenWeights(net, this->inputs);
  for (int i = 0; i < net.op_size(); ++i) original_ops_.emplace_back(net.op(i), i, host.registry);
  CheckShapes(*host.blobs);

  const ScopedThreads threads(host.threads);
  Graph graph(net, this->inputs, outputs, host, weights, registry);
  for (const Pass pass : passes) graph.Apply(pass);

  weights.constants()->resident()->Prune();
  def.set_name(net.name());
  for (const Argument& arg : net.arg()) {
    if (!arg.has_n()) *def.add_arg() = arg;
  }
  for (const Node& node : graph.nodes()) Add(graph, node);
  this->outputs = graph.outputs();
  for (const std::string& name : graph.outputs()) {
    if (!graph.IsExternal(name)) values.try_emplace(name, graph.constant(name));
  }
  def.mutable_external_input()->Add(this->inputs.begin(), this->inputs.end());
  def.mutable_external_output()->Add(this->outputs.begin(), this->outputs.end());
  weights.Keep(AllBlobs(net));
  weights.Keep(outputs);
  weights.ReleaseRestored();
  released_weights_ = weights.released();
}

void CompiledGraph::Add(const Graph& graph, const Node& node) {
  for (const auto* names : {&node.def().input(), &node.def().output()}) {
    for (const std::string& name : *names) {
      if (!graph.IsExternal(name)) values.try_emplace(name, graph.constant(name));
    }
  }
  OperatorDef& added = *def.add_op() = node.def();
  is_shape_arithmetic.push_back(IsShapeArithmetic(graph, node));
  if (is_shape_arithmetic.back()) {
    from_shapes_.insert(added.output().begin(), added.output().end());
    if (!node.on_cpu()) SetDevice({}, *added.mutable_device_option());
  }
  ops.emplace_back(node.def(), node.first_source().index, registry);
  sources.push_back(node.first_source());
  labels.push_back(LabelOf(node, original_));
  std::vector<bool> is_constant;
  for (const std::string& name : node.def().input())
    is_constant.push_back(graph.constant(name) != nullptr);
  packed.push_back(std::make_shared<PackedWeights>(std::move(is_constant),
                                                   graph.weights().constants()->resident()));
  nested.push_back(node.op().is_workspace_op() ? std::make_unique<NestedGraphs>(graph, node)
                                               : nullptr);
  if (IsView(node.op())) owners_.emplace(node.output(), OwnerOf(node.input(0)));
}

// A list that a GPU computed would cost a wait where it decides a shape. So there the lists whose
// length varies count too. What is larger, such as a mask, is left to the GPU.
bool CompiledGraph::IsShapeArithmetic(const Graph& graph, const Node& node) const {
  const ParsedOp& op = node.op();
  if (!op.pure()) return false;
  const auto has_fixed_size = [&](const std::string& name) { return graph.IsFromShapes(name); };
  if (node.on_cpu()) return std::ranges::all_of(op.outputs(), has_fixed_size);

  const std::string& type = node.def().type();
  if (type == "Shape" || type == "Size" || type == "IsEmpty") return true;
  for (int i = 0; i < node.input_count(); ++i) {
    const Constant& constant = graph.constant(node.input(i));
    const bool known =
        constant ? IsShortList(constant->spec()) : from_shapes_.contains(node.input(i));
    if (!known) return false;
  }
  // Either device gives the right result, so the first call's shape is good enough to choose by.
  const auto is_list = [&](const std::string& name) {
    const TensorSpec& sample = graph.FixedSpec(name);
    const DType dtype = sample.dtype;
    const bool exact = dtype == DType::kInt32 || dtype == DType::kInt64 || dtype == DType::kBool;
    return has_fixed_size(name) || dtype == DType::kUndefined ||
           (exact && sample.shape.rank() <= 1);
  };
  return IsView(op) || !op.entry().has_cuda || std::ranges::all_of(op.outputs(), is_list);
}

bool CompiledGraph::Takes(size_t index, const TensorSpec& spec) const {
  const TensorSpec& first = first_inputs_[index];
  return spec.dtype == first.dtype && spec.shape.rank() == first.shape.rank();
}

void CompiledGraph::CheckShapes(BlobTable& blobs) const {
  InferShapes(original_, original_ops_, released_weights_, blobs);
}

const std::string& CompiledGraph::OwnerOf(const std::string& value) const {
  const auto found = owners_.find(value);
  return found != owners_.end() ? found->second : value;
}

}  // namespace doppio::internal
