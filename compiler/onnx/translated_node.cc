#include "doppio/compiler/onnx/translated_node.h"

#include "doppio/compiler/onnx/narrow_types.h"

namespace doppio::onnx {
namespace {

struct AttributeReader {
  const wire::Attribute& attribute;
  std::string_view name;

  void Expect(wire::Attribute::Kind kind, std::string_view expected) const {
    Require(attribute.kind() == kind, "the attribute {} must be {}", name, expected);
  }
  void operator()(int64_t* field) const {
    Expect(wire::Attribute::INTEGER, "an integer");
    *field = attribute.integer();
  }
  void operator()(float* field) const {
    Expect(wire::Attribute::FLOAT, "a float");
    *field = attribute.number();
  }
  void operator()(std::string* field) const {
    Expect(wire::Attribute::TEXT, "a string");
    *field = attribute.text();
  }
  void operator()(Integers* field) const {
    Expect(wire::Attribute::INTEGERS, "a list of integers");
    field->assign(attribute.integers().begin(), attribute.integers().end());
  }
  void operator()(Floats* field) const {
    Expect(wire::Attribute::FLOATS, "a list of floats");
    field->assign(attribute.floats().begin(), attribute.floats().end());
  }
  void operator()(Strings* field) const {
    Expect(wire::Attribute::TEXTS, "a list of strings");
    field->assign(attribute.texts().begin(), attribute.texts().end());
  }
};

bool IsSameDomain(const std::string& a, const std::string& b) {
  return a == b || (IsStandard(a) && IsStandard(b));
}

}  // namespace

TranslatedNode::TranslatedNode(Translator& translator, const Scope& scope,
                               const wire::Node& message, Values inputs, Attributes attributes)
    : translator_(translator),
      scope_(scope),
      message_(message),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      first_op_(translator.builder().op_count()) {}

void TranslatedNode::RequireAllAttributesRead() const {
  for (const auto& [name, attribute] : attributes_)
    Require(read_.contains(attribute), "the attribute {} is not supported", name);
}

void TranslatedNode::Rename(Values& outputs, size_t index,
                            const std::function<std::string()>& new_name) {
  const std::string from = outputs[index].name;
  if (written_.erase(from) == 0) return;
  const std::string to = new_name();
  translator_.builder().Rename(first_op_, from, to);
  for (Value& output : outputs) {
    if (output.name == from) output.name = to;
  }
}

int64_t TranslatedNode::opset() const {
  for (const wire::Opset& opset : *scope_.opsets) {
    if (IsSameDomain(opset.domain(), message_.domain())) return opset.version();
  }
  Fail("the model imports no version of the domain '{}'", message_.domain());
}

bool TranslatedNode::has_output(size_t index) const {
  return index < output_count() && !message_.outputs(static_cast<int>(index)).empty();
}

wire::Attribute* TranslatedNode::Find(std::string_view name) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  read_.insert(found->second);
  return found->second;
}

bool TranslatedNode::ReadAttribute(std::string_view name, Field field) {
  const wire::Attribute* attribute = Find(name);
  if (attribute != nullptr) std::visit(AttributeReader{*attribute, name}, field);
  return attribute != nullptr;
}

Value TranslatedNode::TensorAttribute(std::string_view name) {
  wire::Attribute* attribute = Find(name);
  if (attribute == nullptr) return {};
  Require(attribute->has_tensor() || attribute->has_sparse_tensor(),
          "the attribute {} must be a tensor", name);
  Value value = translator_.ConstantOf(*attribute, NewName(name));
  if (type() != "Constant") CheckNarrowInputs(type(), {value});
  return value;
}

const Tensor* TranslatedNode::constant(const Value& value) const {
  return translator_.builder().constant(value.name);
}

std::string TranslatedNode::NewName(std::string_view suffix) {
  const std::string& output = has_output(0) ? message_.outputs(0) : message_.type();
  return translator_.builder().NewName(fmt::format("{}{}/{}", scope_.prefix, output, suffix));
}

Values TranslatedNode::EmitMany(std::string_view type, Values inputs, const Args& args,
                                const std::vector<DType>& outputs) {
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  Values results;
  for (const DType dtype : outputs) {
    results.push_back({NewName(type), dtype});
    written_.insert(results.back().name);
  }
  const bool named = !message_.name().empty() || !has_output(0);
  const std::string& name = named ? message_.name() : message_.outputs(0);
  translator_.builder().Emit(scope_.prefix + name, type, inputs, args, results);
  return results;
}

Value TranslatedNode::Constant(Tensor tensor) {
  return translator_.builder().AddConstant(NewName("constant"), std::move(tensor));
}

Subgraph TranslatedNode::TranslateGraph(std::string_view attribute,
                                        const std::vector<DType>& inputs) {
  return EmitNet(inputs, [&](const Values& values) { return InlineGraph(attribute, values); });
}

Values TranslatedNode::InlineGraph(std::string_view attribute, const Values& inputs) {
  wire::Attribute* found = Find(attribute);
  Require(found != nullptr && found->has_graph(), "the attribute {} must be a graph", attribute);
  return translator_.TranslateGraph(*found->mutable_graph(), scope_, inputs);
}

Subgraph TranslatedNode::EmitNet(const std::vector<DType>& inputs,
                                 const std::function<Values(const Values&)>& body) {
  NetBuilder& builder = translator_.builder();
  Subgraph graph;
  for (const DType dtype : inputs) graph.inputs.push_back({NewName("input"), dtype});
  builder.BeginNet();
  try {
    // A result may be an input, a constant, or another result. Compiling drops needless copies.
    for (const Value& result : body(graph.inputs)) {
      graph.outputs.push_back(Emit(result.sequence ? "CopySequence" : "Alias", {result}));
      graph.outputs.back().sequence = result.sequence;
    }
  } catch (...) {
    builder.EndNet();
    throw;
  }
  graph.net = builder.EndNet();
  return graph;
}

}  // namespace doppio::onnx
