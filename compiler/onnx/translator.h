// Internal: walks a model's graphs and functions, and calls the translation of each node.
#pragma once

#include "doppio/compiler/onnx/model.h"
#include "doppio/compiler/onnx/net_builder.h"
#include "doppio/compiler/onnx/refusals.h"
#include "doppio/compiler/onnx/tensors.h"

namespace doppio::onnx {

using Attributes = std::map<std::string, wire::Attribute*, std::less<>>;

inline bool IsStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

// What the nodes of one graph, or of one call of a function, can see.
struct Scope {
  // A graph sees the values of the one around it. A function sees none.
  const Scope* outer = nullptr;
  const google::protobuf::RepeatedPtrField<wire::Opset>* opsets = nullptr;
  const Attributes* caller_attributes = nullptr;
  // Put before the names of its nodes and values.
  std::string prefix;
  int depth = 0;
  // A value whose node was refused has no type.
  std::unordered_map<std::string, Value> values;

  const Value& Find(const std::string& name) const;
  void Define(const std::string& name, const Value& value);
};

// A node needs a value whose own node has been refused, so there is nothing new to report.
struct DependsOnRefused {};

class Translator {
 public:
  // It takes the tensors out of `model`.
  Translator(wire::Model& model, TensorReader& tensors, const internal::Registry& registry);

  OnnxModel Run();

  // The rest is for a node in translation.
  NetBuilder& builder() { return builder_; }
  Value ConstantOf(wire::Attribute& attribute, const std::string& name);
  Values TranslateGraph(wire::Graph& graph, const Scope& outer, const Values& inputs);

 private:
  using Nodes = google::protobuf::RepeatedPtrField<wire::Node>;
  using FunctionKey = std::pair<std::string, std::string>;  // The name and the overload.
  using NodeCounts = std::unordered_map<const wire::Function*, int64_t>;

  wire::Function* FindFunction(const wire::Node& node) const;
  int64_t FindMissing(const Nodes& nodes, NodeCounts& seen, int depth);

  void DeclareInputs(Scope& scope, OnnxModel& result);
  void DeclareOutputs(const Scope& scope, OnnxModel& result);
  void DefineInitializers(wire::Graph& graph, Scope& scope);
  template <class Message>
  Value ConstantOf(Message& message, const std::string& name);

  void TranslateNodes(Nodes& nodes, Scope& scope);
  void TranslateNode(wire::Node& node, Scope& scope);
  Values CallFunction(wire::Function& function, const Scope& caller, const std::string& name,
                      const Values& inputs, Attributes attributes);

  wire::Model& model_;
  TensorReader& tensors_;
  NetBuilder builder_;
  Refusals refusals_;
  std::map<FunctionKey, wire::Function*> functions_;
  // By their messages, which give up their elements once, however often a function is called.
  std::unordered_map<const void*, Value> constants_;
  std::unordered_set<std::string> output_names_;
  int64_t translated_nodes_ = 0;
};

}  // namespace doppio::onnx
