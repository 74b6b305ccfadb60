#include "doppio/runtime/graph/graph.h"

#include <unordered_set>

#include "doppio/base/lists.h"
#include "doppio/runtime/net/dataflow.h"

namespace doppio::internal {
namespace {

// Lists among an action's blobs those of its nested nets. What one of them may leave as it is, is
// read too, if it `exists`.
std::shared_ptr<const BlobNames> ListNestedBlobs(
    OperatorDef& def, const std::function<bool(const std::string&)>& exists) {
  const BlobNames nested = NestedBlobs(def);
  for (const Names* names : {&nested.inputs, &nested.outputs}) {
    for (const std::string& name : *names) {
      if (!Contains(def.input(), name) && exists(name)) def.add_input(name);
    }
  }
  for (const std::string& name : nested.outputs) {
    if (!Contains(def.output(), name)) def.add_output(name);
  }
  return std::make_shared<const BlobNames>(BlobNames{{def.input().begin(), def.input().end()},
                                                     {def.output().begin(), def.output().end()}});
}

}  // namespace

Node::Node(OperatorDef def, std::vector<Origin> origins, const Registry& registry)
    : def_(std::move(def)),
      origins_(std::move(origins)),
      op_(def_, first_origin().index, registry) {}

Graph::Graph(const NetDef& net, const Names& inputs, const Names& outputs, Environment& host,
             Weights& weights, const Registry& registry)
    : host_(host), weights_(weights), registry_(registry) {
  const std::unordered_set<std::string_view> fed(inputs.begin(), inputs.end());
  NameMap<std::string> latest;
  const auto take_from_host = [&](const std::string& name) {
    const Blob* blob = host.blobs->Find(name);
    if (blob == nullptr) return;
    const Tensor& tensor = blob->tensor();
    Value& value = values_[latest[name] = name] = {.spec = tensor.spec(), .external = true};
    if (fed.contains(name) || tensor.dtype() == DType::kUndefined) return;
    value.constant = Constant(Constant(), &tensor);  // Not owned.
  };
  for (const std::string& name : FreeInputs(net)) take_from_host(name);
  std::unordered_set<std::string_view> unwritten(outputs.begin(), outputs.end());
  for (const OperatorDef& op : net.op()) {
    for (const std::string& name : op.output()) unwritten.erase(name);
  }
  for (const std::string_view name : unwritten) take_from_host(std::string(name));

  for (Origin& origin : OriginsOf(net, host)) {
    host.ThrowIfCancelled();
    OperatorDef def = net.op(origin.index);
    if (registry.Find(def.type()).cpu == nullptr) {
      origin.names = ListNestedBlobs(def, [&](const std::string& name) {
        if (!latest.contains(name) && !values_.contains(name)) take_from_host(name);
        return latest.contains(name);
      });
    }
    if (!def.device_option().has_device_type() && net.device_option().has_device_type()) {
      def.mutable_device_option()->set_device_type(net.device_option().device_type());
      def.mutable_device_option()->set_device_id(net.device_option().device_id());
    }
    for (std::string& name : *def.mutable_input()) name = latest.at(name);
    for (std::string& name : *def.mutable_output()) name = latest[name] = NewValue(name);
    Emit(std::move(def), {origin});
  }
  for (const std::string& name : outputs) {
    if (!latest.contains(name)) Fail("output {}", host.blobs->MissingMessage(name));
    ++values_.at(outputs_.emplace_back(latest.at(name))).uses;
  }
}

const Node* Graph::SoleWriter(const std::string& name) const {
  const Value& value = values_.at(name);
  if (value.uses != 1 || !value.writer || (*value.writer)->def().output_size() != 1) return nullptr;
  return &**value.writer;
}

void Graph::Rewrite(const std::function<bool(const Node&)>& rewrite) {
  for (present_ = nodes_.begin(); present_ != nodes_.end();) {
    host_.ThrowIfCancelled();
    OperatorDef& def = present_->def_;
    const auto substituted = [&](const std::string& name) { return substitutes_.contains(name); };
    if (!substitutes_.empty() && std::any_of(def.input().begin(), def.input().end(), substituted)) {
      for (std::string& name : *def.mutable_input()) {
        if (substituted(name)) name = substitutes_.at(name);
      }
      present_->op_ = ParsedOp(def, present_->first_origin().index, registry_);
    }
    const bool rewritten = rewrite(*present_);
    const auto done = present_++;
    if (rewritten) Erase(done);
  }
  for (std::string& name : outputs_) {
    if (substitutes_.contains(name)) name = substitutes_.at(name);
  }
  substitutes_.clear();
}

bool Graph::Accepts(const OperatorDef& def) try {
  Node node(def, {}, registry_);
  Infer(node);
  return node.plan().has_value();
} catch (const OperatorError&) {
  return false;
}

void Graph::Emit(OperatorDef def, std::vector<Origin> origins) {
  const auto node = nodes_.emplace(present_, std::move(def), std::move(origins), registry_);
  for (const std::string& name : node->def().output()) values_.at(name).writer = node;
  CountUses(*node, +1);
  Infer(*node);
}

void Graph::EmitFused(std::initializer_list<const Node*> nodes, OperatorDef def) {
  std::vector<Origin> origins;
  std::vector<std::list<Node>::iterator> earlier;
  for (const Node* node : nodes) {
    origins.insert(origins.end(), node->origins().begin(), node->origins().end());
    if (node != &*present_) earlier.push_back(*values_.at(node->output()).writer);
  }
  Emit(std::move(def), std::move(origins));
  for (const auto node : earlier) Erase(node);
}

void Graph::Substitute(const std::string& value, const std::string& other) {
  substitutes_[value] = other;
  values_.at(other).uses += std::exchange(values_.at(value).uses, 0);
}

void Graph::SetConstant(const std::string& name, Tensor tensor) {
  Value& value = values_.at(name);
  value.spec = tensor.spec();
  value.constant = std::make_shared<const Tensor>(std::move(tensor));
}

std::string Graph::NewValue(const std::string& stem) {
  std::string name = stem;
  while (!values_.try_emplace(name).second)
    name = fmt::format("{}#{}", stem, ++versions_[stem] + 1);
  return name;
}

std::string Graph::NewConstant(const std::string& stem, Tensor tensor) {
  std::string name = NewValue(stem);
  SetConstant(name, std::move(tensor));
  return name;
}

void Graph::Retire(const std::string& name, std::function<Tensor()> unpack) {
  Value& value = values_.at(name);
  value.constant.reset();
  if (value.external) weights_.Retire(name, std::move(unpack));
}

void Graph::DropBackwards(const std::function<bool(const Node&)>& unused) {
  for (auto after = nodes_.end(); after != nodes_.begin();) {
    if (unused(*std::prev(after))) {
      Erase(std::prev(after));
    } else {
      --after;
    }
  }
}

void Graph::Infer(Node& node) {
  std::vector<InferredInput> inputs;
  for (const std::string& name : node.def().input()) {
    const Value& value = values_.at(name);
    if (value.spec.dtype == DType::kUndefined) return;
    inputs.push_back({{value.spec}, value.inferred ? &*value.inferred : value.constant.get()});
  }
  try {
    Inference inference = node.op().InferWithValues(inputs);
    node.plan_ = std::move(inference.plan);
    for (int i = 0; i < node.def().output_size(); ++i) {
      InferredOutput& output = inference.outputs[i];
      Value& value = values_.at(node.output(i));
      value.spec = output.late ? TensorSpec() : output.spec;
      value.inferred = std::move(output.values);
    }
  } catch (const ValuesUnknown&) {
    // The node is left as it is, and so are those that read it.
  }
}

// A constant that has lost its last use is freed.
void Graph::CountUses(const Node& node, int change) {
  for (const std::string& name : node.def().input()) {
    Value& value = values_.at(name);
    value.uses += change;
    if (value.uses == 0 && !value.external) value.constant.reset();
  }
}

void Graph::Erase(std::list<Node>::iterator node) {
  for (const std::string& name : node->def().output()) {
    if (auto& writer = values_.at(name).writer; writer == node) writer.reset();
  }
  CountUses(*node, -1);
  nodes_.erase(node);
}

OperatorDef OperatorOf(std::string_view type, const Names& inputs, const Names& outputs) {
  OperatorDef def;
  def.set_type(std::string(type));
  def.mutable_input()->Add(inputs.begin(), inputs.end());
  def.mutable_output()->Add(outputs.begin(), outputs.end());
  return def;
}

}  // namespace doppio::internal
