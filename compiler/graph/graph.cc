#include "doppio/compiler/graph/graph.h"

#include <set>
#include <unordered_set>

#include "doppio/operators/synonyms.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/placement.h"

namespace doppio::internal {
namespace {

// Adds the blobs of an operator's nested nets to its own inputs and outputs. A nested net may not
// run and so leave an output unchanged, which is why an output that `exists` is an input too.
std::shared_ptr<const BlobNames> ListNestedBlobs(
    OperatorDef& def, const std::function<bool(const std::string&)>& exists) {
  const BlobNames nested = NestedBlobs(def);
  std::unordered_set<std::string> read(def.input().begin(), def.input().end());
  std::unordered_set<std::string> written(def.output().begin(), def.output().end());
  for (const Names* names : {&nested.inputs, &nested.outputs}) {
    for (const std::string& name : *names) {
      if (read.insert(name).second && exists(name)) def.add_input(name);
    }
  }
  for (const std::string& name : nested.outputs) {
    if (written.insert(name).second) def.add_output(name);
  }
  return std::make_shared<const BlobNames>(BlobNames{{def.input().begin(), def.input().end()},
                                                     {def.output().begin(), def.output().end()}});
}

}  // namespace

Node::Node(OperatorDef def, std::vector<SourceOp> sources, const Registry& registry)
    : def_(std::move(def)),
      sources_(std::move(sources)),
      op_(def_, first_source().index, registry) {}

Graph::Graph(const NetDef& net, const Names& inputs, const Names& outputs, Environment& host,
             FrozenWeights& weights, const Registry& registry)
    : original_(net), host_(host), weights_(weights), registry_(registry) {
  const std::unordered_set<std::string_view> fed(inputs.begin(), inputs.end());
  NameMap<std::string> latest;
  const auto take_from_host = [&](const std::string& name) {
    Blob* blob = host.blobs->Find(name);
    if (blob == nullptr) return;
    if (blob->tensor().device().is_cuda() && !fed.contains(name)) blob->Set(blob->tensor().To({}));
    const Tensor& tensor = blob->tensor();
    Value& value = values_[latest[name] = name] = {.external = true, .sample = {tensor.spec()}};
    if (tensor.dtype() == DType::kUndefined) return;
    value.type = {tensor.dtype(), tensor.shape().rank()};
    if (!fed.contains(name)) value.constant = Constant(Constant(), &tensor);  // Not owned.
  };
  for (const std::string& name : FreeInputs(net)) take_from_host(name);
  std::unordered_set<std::string_view> unwritten(outputs.begin(), outputs.end());
  for (const OperatorDef& op : net.op()) {
    for (const std::string& name : op.output()) unwritten.erase(name);
  }
  for (const std::string_view name : unwritten) take_from_host(std::string(name));

  for (SourceOp& source : SourceOpsOf(net, host)) {
    host.ThrowIfCancelled();
    OperatorDef def = net.op(source.index);
    def.set_type(std::string(ops::WithoutSynonym(def.type())));
    if (registry.Find(def.type()).cpu == nullptr) {
      source.names = ListNestedBlobs(def, [&](const std::string& name) {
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
    Emit(std::move(def), {source});
  }
  for (const std::string& name : outputs) {
    if (!latest.contains(name)) Fail("output {}", host.blobs->MissingMessage(name));
    ++values_.at(outputs_.emplace_back(latest.at(name))).uses;
  }
}

void Graph::Apply(Pass pass) {
  std::set<Device> devices;
  for (const Node& node : nodes_) devices.insert(node.device());
  for (const Device device : devices) {
    device_ = device;
    for (Node& node : nodes_) node.hidden_ = node.device() != device;
    pass(*this);
  }
}

const Node* Graph::writer(const std::string& value) const {
  const auto& node = values_.at(value).writer;
  return node ? &**node : nullptr;
}

void Graph::Rewrite(const std::function<bool(const Node&)>& rewrite) {
  for (current_ = nodes_.begin(); current_ != nodes_.end();) {
    host_.ThrowIfCancelled();
    OperatorDef& def = current_->def_;
    const auto substituted = [&](const std::string& name) { return substitutes_.contains(name); };
    if (!substitutes_.empty() && std::ranges::any_of(def.input(), substituted)) {
      for (std::string& name : *def.mutable_input()) {
        if (substituted(name)) name = substitutes_.at(name);
      }
      current_->op_ = ParsedOp(def, current_->first_source().index, registry_);
    }
    InferTypes(*current_);  // An earlier rewrite may have told more about its inputs.
    const bool rewritten = rewrite(*current_);
    const auto done = current_++;
    if (rewritten) Erase(done);
  }
  for (std::string& name : outputs_) {
    if (substitutes_.contains(name)) name = substitutes_.at(name);
  }
  substitutes_.clear();
}

bool Graph::IsValid(const OperatorDef& def) try {
  return InferFromSamples(Node(def, {}, registry_));
} catch (const OperatorError&) {
  return false;
}

void Graph::Emit(OperatorDef def, std::vector<SourceOp> sources) {
  const bool rewriting = current_ != nodes_.end();
  if (rewriting && !current_->on_cpu()) SetDevice(current_->device(), *def.mutable_device_option());
  const auto node = nodes_.emplace(current_, std::move(def), std::move(sources), registry_);
  node->hidden_ = rewriting && current_->hidden_;
  for (const std::string& name : node->def().output()) values_.at(name).writer = node;
  CountUses(*node, +1);
  InferTypes(*node);
}

void Graph::EmitFused(const std::vector<const Node*>& nodes, OperatorDef def) {
  std::vector<SourceOp> sources;
  std::vector<std::list<Node>::iterator> earlier;
  for (const Node* node : nodes) {
    sources.insert(sources.end(), node->sources().begin(), node->sources().end());
    if (node != &*current_) earlier.push_back(*values_.at(node->output()).writer);
  }
  Emit(std::move(def), std::move(sources));
  for (const auto node : earlier) Erase(node);
}

void Graph::Substitute(const std::string& value, const std::string& other) {
  substitutes_[value] = other;
  values_.at(other).uses += std::exchange(values_.at(value).uses, 0);
}

void Graph::SetConstant(const std::string& name, Tensor tensor) {
  Value& value = values_.at(name);
  value.type = {tensor.dtype(), tensor.shape().rank()};
  value.sample = {tensor.spec()};
  value.constant = weights_.constants()->Intern(std::move(tensor));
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

void Graph::Release(const std::string& name, std::function<Tensor()> unpack) {
  Value& value = values_.at(name);
  value.constant.reset();
  if (value.external) weights_.Release(name, std::move(unpack));
}

void Graph::RemoveIf(const std::function<bool(const Node&)>& unused) {
  for (auto after = nodes_.end(); after != nodes_.begin();) {
    if (unused(*std::prev(after))) {
      Erase(std::prev(after));
    } else {
      --after;
    }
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

}  // namespace doppio::internal
