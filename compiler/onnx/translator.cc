#include "doppio/compiler/onnx/translator.h"

#include "doppio/base/safepoint.h"
#include "doppio/compiler/onnx/narrow_types.h"
#include "doppio/compiler/onnx/node_order.h"
#include "doppio/compiler/onnx/translated_node.h"
#include "doppio/runtime/net/dataflow.h"

namespace doppio::onnx {
namespace {

constexpr int64_t kNewestOpset = 29;
// Functions that call each other can stand for any number of nodes.
constexpr int64_t kMaxNodes = 500'000;
// A nested graph adds three levels to the net's messages, which must stay readable.
constexpr int kMaxDepth = 30;

// Ends the translation, where an Error only refuses one node.
struct BeyondLimit {
  std::string message;
};

void RequireDepth(int depth) {
  if (depth > kMaxDepth)
    throw BeyondLimit{fmt::format("graphs and functions are nested over {} deep", kMaxDepth)};
}

void RequireNodeCount(int64_t count) {
  if (count > kMaxNodes) throw BeyondLimit{fmt::format("the model has over {} nodes", kMaxNodes)};
}

std::string QualifiedName(const std::string& domain, const std::string& name) {
  return IsStandard(domain) ? name : domain + "::" + name;
}

std::string QualifiedName(const wire::Node& node) {
  return QualifiedName(node.domain(), node.type());
}

void RequireKnownOpset(const google::protobuf::RepeatedPtrField<wire::Opset>& opsets) {
  for (const wire::Opset& opset : opsets) {
    Require(!IsStandard(opset.domain()) || opset.version() <= kNewestOpset,
            "the model has opset {}, but the newest that doppio knows is {}", opset.version(),
            kNewestOpset);
  }
}

ValueInfo InfoOf(const wire::Port& port) {
  const wire::Port::Type& type = port.type();
  Require(!port.name().empty(), "it has no name");
  Require(!type.has_sequence() && !type.has_map() && !type.has_sparse_tensor() && !type.has_maybe(),
          "it is a sequence, a map, a sparse tensor or optional, but only tensors are supported");
  ValueInfo info = {port.name()};
  if (type.tensor().element_type() != 0) info.dtype = ElementType(type.tensor().element_type());
  if (!type.tensor().has_shape()) return info;
  info.shape.emplace();
  for (const wire::Port::Dimension& dim : type.tensor().shape().dims()) {
    const bool fixed = dim.has_size() && dim.size() >= 0;  // Some exporters write -1.
    info.shape->push_back({fixed ? std::optional(dim.size()) : std::nullopt, dim.name()});
  }
  return info;
}

Attributes AttributesOf(wire::Node& node, const Scope& scope) {
  Attributes attributes;
  for (wire::Attribute& attribute : *node.mutable_attributes()) {
    if (attribute.reference().empty()) {
      attributes[attribute.name()] = &attribute;
      continue;
    }
    Require(scope.caller_attributes != nullptr,
            "the attribute {} refers to a caller's, but is not in a function", attribute.name());
    const auto given = scope.caller_attributes->find(attribute.reference());
    if (given != scope.caller_attributes->end()) attributes[attribute.name()] = given->second;
  }
  return attributes;
}

int64_t TypeNumberOf(const wire::Tensor& tensor) { return tensor.element_type(); }
int64_t TypeNumberOf(const wire::SparseTensor& tensor) { return tensor.values().element_type(); }

Value RefusedValue() { return {"refused", DType::kUndefined}; }

Args CastTo(DType dtype) { return {{"to", static_cast<int64_t>(dtype)}}; }

}  // namespace

const Value& Scope::Find(const std::string& name) const {
  const auto found = values.find(name);
  if (found == values.end()) {
    Require(outer != nullptr, "'{}' is not an input, a weight, or the output of an earlier node",
            name);
    return outer->Find(name);
  }
  if (found->second && found->second.dtype == DType::kUndefined) throw DependsOnRefused();
  return found->second;
}

void Scope::Define(const std::string& name, const Value& value) {
  Require(values.try_emplace(name, value).second, "'{}' is defined twice", name);
}

Translator::Translator(wire::Model& model, TensorReader& tensors,
                       const internal::Registry& registry)
    : model_(model), tensors_(tensors), builder_(registry) {
  RequireKnownOpset(model.opsets());
  for (wire::Function& function : *model.mutable_functions()) {
    RequireKnownOpset(function.opsets());
    functions_[{QualifiedName(function.domain(), function.name()), function.overload()}] =
        &function;
  }
}

OnnxModel Translator::Run() try {
  wire::Graph& graph = *model_.mutable_graph();
  NodeCounts seen;
  FindMissing(graph.nodes(), seen, 0);
  for (const wire::Port& input : graph.inputs()) builder_.Reserve(input.name());
  for (const wire::Port& output : graph.outputs()) {
    builder_.Reserve(output.name());
    output_names_.insert(output.name());
  }

  OnnxModel result;
  Scope scope = {.opsets = &model_.opsets()};
  builder_.BeginNet();
  DeclareInputs(scope, result);
  DefineInitializers(graph, scope);
  TranslateNodes(*graph.mutable_nodes(), scope);
  DeclareOutputs(scope, result);
  refusals_.ThrowIfAny();

  result.net = std::move(*builder_.EndNet());
  result.net.set_name(graph.name());
  for (const ValueInfo& input : result.inputs) result.net.add_external_input(input.name);
  for (const ValueInfo& output : result.outputs) result.net.add_external_output(output.name);
  std::map<std::string, Tensor> weights = builder_.TakeWeights();
  for (const std::string& name : internal::FreeInputs(result.net))
    result.weights.insert(weights.extract(name));
  for (const std::string& name : output_names_) result.weights.insert(weights.extract(name));
  return result;
} catch (const BeyondLimit& limit) {
  Fail("{}", limit.message);
}

wire::Function* Translator::FindFunction(const wire::Node& node) const {
  const auto found = functions_.find({QualifiedName(node), node.overload()});
  return found != functions_.end() ? found->second : nullptr;
}

// Translating would not reach them all, since it skips what depends on a refused node. Returns
// how many nodes there are, with those of every call of a function.
int64_t Translator::FindMissing(const Nodes& nodes, NodeCounts& seen, int depth) {
  RequireDepth(depth);
  int64_t count = nodes.size();
  for (const wire::Node& node : nodes) {
    for (const wire::Attribute& attribute : node.attributes()) {
      if (attribute.has_graph()) count += FindMissing(attribute.graph().nodes(), seen, depth + 1);
    }
    if (FindTranslation(QualifiedName(node)) != nullptr) continue;
    const wire::Function* function = FindFunction(node);
    if (function == nullptr) {
      refusals_.AddMissing(QualifiedName(node));
      continue;
    }
    if (!seen.contains(function)) seen[function] = FindMissing(function->nodes(), seen, depth + 1);
    count += seen[function];
  }
  RequireNodeCount(count);
  return count;
}

// Before version 4 of the format every initializer had to be listed as an input, and was none.
void Translator::DeclareInputs(Scope& scope, OnnxModel& result) {
  constexpr int64_t kFirstWithDefaults = 4;
  wire::Graph& graph = *model_.mutable_graph();
  std::unordered_map<std::string_view, wire::Tensor*> initializers;
  for (wire::Tensor& tensor : *graph.mutable_initializers()) initializers[tensor.name()] = &tensor;
  for (const wire::Port& port : graph.inputs()) try {
      const auto initializer = initializers.find(port.name());
      const bool has_default = initializer != initializers.end();
      if (has_default && model_.ir_version() < kFirstWithDefaults) continue;
      const ValueInfo info = InfoOf(port);
      Require(info.dtype != DType::kUndefined, "it has no type");
      Value value = {info.name, info.dtype};
      if (info.dtype != Stored(info.dtype)) {
        value.name = builder_.NewName(info.name + "/float32");
        builder_.Emit("", "Cast", {{info.name, info.dtype}}, CastTo(DType::kFloat32), {value});
      }
      scope.Define(info.name, value);
      (has_default ? result.optional_inputs : result.inputs).push_back(info);
      if (!has_default) continue;
      Tensor tensor = tensors_.Take(*initializer->second);
      Require(tensor.dtype() == info.dtype, "it is {}, but its initializer is {}", info.dtype,
              tensor.dtype());
      builder_.AddDefault(info.name, std::move(tensor));
    } catch (const Error& error) {
      refusals_.Add("the input", port.name(), error.what());
      scope.values[port.name()] = RefusedValue();
    }
}

void Translator::DeclareOutputs(const Scope& scope, OnnxModel& result) {
  Require(!model_.graph().outputs().empty(), "the model has no outputs");
  std::unordered_set<std::string> written;
  for (const auto* inputs : {&result.inputs, &result.optional_inputs}) {
    for (const ValueInfo& input : *inputs) written.insert(input.name);
  }
  for (const wire::Port& port : model_.graph().outputs()) try {
      ValueInfo& info = result.outputs.emplace_back(InfoOf(port));
      const Value& value = scope.Find(info.name);
      RequireNotNarrow(value);
      Require(info.dtype == value.dtype || info.dtype == DType::kUndefined,
              "it is declared as {}, but is computed as {}", info.dtype, value.dtype);
      info.dtype = value.dtype;
      if (value.name == info.name || !written.insert(info.name).second) continue;
      const bool narrows = value.dtype != Stored(value.dtype);
      builder_.Emit("", narrows ? "Cast" : "Alias", {value}, narrows ? CastTo(value.dtype) : Args(),
                    {{info.name, info.dtype}});
    } catch (const DependsOnRefused&) {
      continue;
    } catch (const Error& error) {
      refusals_.Add("the output", port.name(), error.what());
    }
}

// One that has the name of an input is that input's default.
void Translator::DefineInitializers(wire::Graph& graph, Scope& scope) {
  std::unordered_set<std::string> names;
  const auto define = [&](const std::string& name, auto& message) {
    if (!names.insert(name).second) refusals_.Add("the weight", name, "it is defined twice");
    if (scope.values.contains(name)) return;
    try {
      scope.Define(name, ConstantOf(message, builder_.NewName(scope.prefix + name)));
    } catch (const Error& error) {
      refusals_.Add("the weight", name, error.what());
      scope.Define(name, RefusedValue());
    }
  };
  for (wire::Tensor& tensor : *graph.mutable_initializers()) define(tensor.name(), tensor);
  for (wire::SparseTensor& tensor : *graph.mutable_sparse_initializers())
    define(tensor.values().name(), tensor);
}

template <class Message>
Value Translator::ConstantOf(Message& message, const std::string& name) {
  if (const auto found = constants_.find(&message); found != constants_.end()) return found->second;
  Value value = builder_.AddConstant(name, tensors_.Take(message));
  value.narrow = FindNarrowType(TypeNumberOf(message));
  return constants_[&message] = std::move(value);
}

Value Translator::ConstantOf(wire::Attribute& attribute, const std::string& name) {
  return attribute.has_tensor() ? ConstantOf(*attribute.mutable_tensor(), name)
                                : ConstantOf(*attribute.mutable_sparse_tensor(), name);
}

Values Translator::TranslateGraph(wire::Graph& graph, const Scope& outer, const Values& inputs) {
  Scope scope = {&outer, outer.opsets, outer.caller_attributes, outer.prefix, outer.depth + 1};
  RequireDepth(scope.depth);
  Require(graph.inputs_size() >= std::ssize(inputs), "its graph takes {} inputs, but is given {}",
          graph.inputs_size(), inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) scope.Define(graph.inputs(i).name(), inputs[i]);
  DefineInitializers(graph, scope);
  TranslateNodes(*graph.mutable_nodes(), scope);
  Values outputs;
  for (const wire::Port& output : graph.outputs()) outputs.push_back(scope.Find(output.name()));
  std::ranges::for_each(outputs, RequireNotNarrow);
  return outputs;
}

void Translator::TranslateNodes(Nodes& nodes, Scope& scope) {
  for (wire::Node* next : InRunningOrder(nodes)) {
    wire::Node& node = *next;
    internal::Safepoint();
    RequireNodeCount(++translated_nodes_);
    try {
      TranslateNode(node, scope);
      continue;
    } catch (const DependsOnRefused&) {  // NOLINT(bugprone-empty-catch)
    } catch (const Error& error) {
      const bool named = !node.name().empty() || node.outputs().empty();
      refusals_.Add(QualifiedName(node), scope.prefix + (named ? node.name() : node.outputs(0)),
                    error.what());
    }
    for (const std::string& output : node.outputs())
      scope.values.try_emplace(output, RefusedValue());
  }
}

void Translator::TranslateNode(wire::Node& node, Scope& scope) {
  const Translation translation = FindTranslation(QualifiedName(node));
  wire::Function* function = translation == nullptr ? FindFunction(node) : nullptr;
  if (translation == nullptr && function == nullptr) throw DependsOnRefused();
  Values inputs;
  for (const std::string& name : node.inputs())
    inputs.push_back(name.empty() ? Value() : scope.Find(name));

  TranslatedNode translated(*this, scope, node, inputs, AttributesOf(node, scope));
  Values outputs;
  if (function != nullptr) {
    const std::string& name = node.name().empty() ? node.type() : node.name();
    outputs = CallFunction(*function, scope, name, inputs, AttributesOf(node, scope));
  } else {
    const NarrowType* moved = CheckNarrowInputs(QualifiedName(node), inputs);
    outputs = translation(translated);
    if (moved != nullptr) outputs[0].narrow = moved;
    translated.RequireAllAttributesRead();
  }
  for (int i = 0; i < node.outputs_size(); ++i) {
    const std::string& name = node.outputs(i);
    if (name.empty()) continue;
    Require(i < std::ssize(outputs) && outputs[i], "output {} is not supported", i);
    translated.Rename(outputs, i, [&] {
      const bool is_output = scope.depth == 0 && output_names_.contains(name);
      if (!is_output) return builder_.NewName(scope.prefix + name);
      const DType dtype = outputs[i].dtype;
      return dtype == Stored(dtype) ? name : builder_.NewName(name + "/float32");
    });
    scope.Define(name, outputs[i]);
  }
}

Values Translator::CallFunction(wire::Function& function, const Scope& caller,
                                const std::string& name, const Values& inputs,
                                Attributes attributes) {
  constexpr size_t kLongestPrefix = 200;  // Or names would grow with every level.
  for (wire::Attribute& fallback : *function.mutable_defaults())
    attributes.try_emplace(fallback.name(), &fallback);
  const std::string prefix = (caller.prefix + name).substr(0, kLongestPrefix) + "/";
  Scope scope = {nullptr, &function.opsets(), &attributes, prefix, caller.depth + 1};
  RequireDepth(scope.depth);
  Require(std::ssize(inputs) <= function.inputs_size(), "it takes {} inputs, but is given {}",
          function.inputs_size(), inputs.size());
  for (int i = 0; i < function.inputs_size(); ++i)
    scope.Define(function.inputs(i), i < std::ssize(inputs) ? inputs[i] : Value());
  TranslateNodes(*function.mutable_nodes(), scope);
  Values outputs;
  for (const std::string& output : function.outputs()) outputs.push_back(scope.Find(output));
  return outputs;
}

}  // namespace doppio::onnx
