// Internal: the Node that a translation is given.
#pragma once

#include "doppio/compiler/onnx/translator.h"

namespace doppio::onnx {

class TranslatedNode final : public Node {
 public:
  TranslatedNode(Translator& translator, const Scope& scope, const wire::Node& message,
                 Values inputs, Attributes attributes);

  void RequireAllAttributesRead() const;
  // Gives a blob that this node's operators write the name that the model has for it. Any other
  // keeps its name. `new_name` is called only if it is needed.
  void Rename(Values& outputs, size_t index, const std::function<std::string()>& new_name);

  std::string_view type() const override { return message_.type(); }
  int64_t opset() const override;
  const Values& inputs() const override { return inputs_; }
  size_t output_count() const override { return message_.outputs_size(); }
  bool has_output(size_t index) const override;
  Value TensorAttribute(std::string_view name) override;
  void IgnoreAttribute(std::string_view name) override { Find(name); }
  const Tensor* constant(const Value& value) const override;
  Values EmitMany(std::string_view type, Values inputs, const Args& args,
                  const std::vector<DType>& outputs) override;
  Value Constant(Tensor tensor) override;
  Subgraph TranslateGraph(std::string_view attribute, const std::vector<DType>& inputs) override;
  Values InlineGraph(std::string_view attribute, const Values& inputs) override;
  Subgraph EmitNet(const std::vector<DType>& inputs,
                   const std::function<Values(const Values&)>& body) override;

 private:
  bool ReadAttribute(std::string_view name, Field field) override;
  wire::Attribute* Find(std::string_view name);
  std::string NewName(std::string_view suffix);

  Translator& translator_;
  const Scope& scope_;
  const wire::Node& message_;
  Values inputs_;
  Attributes attributes_;
  std::unordered_set<const wire::Attribute*> read_;
  int first_op_;
  std::unordered_set<std::string> written_;
};

}  // namespace doppio::onnx
