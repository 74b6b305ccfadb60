// Small ONNX models, written as lines such as "Softmax x -> y axis=1".
#pragma once

#include "doppio/base/text.h"
#include "doppio/proto/onnx.pb.h"

namespace doppio::test {

// A node's attributes are integers: one, or a list between commas.
inline void AddOnnxNodes(const std::vector<std::string>& lines,
                         google::protobuf::RepeatedPtrField<onnx::wire::Node>& nodes) {
  using onnx::wire::Attribute;
  for (const std::string& line : lines) {
    const std::vector<std::string> words = internal::SplitList(line, ' ');
    onnx::wire::Node& node = *nodes.Add();
    node.set_type(words[0]);
    for (const std::string& name : internal::SplitList(words[1], ',')) node.add_inputs(name);
    for (const std::string& name : internal::SplitList(words[3], ',')) node.add_outputs(name);
    for (const std::string& word : std::span(words).subspan(4)) {
      const std::vector<std::string> sides = internal::SplitList(word, '=');
      Attribute& attribute = *node.add_attributes();
      attribute.set_name(sides[0]);
      for (const std::string& number : internal::SplitList(sides[1], ','))
        attribute.add_integers(std::stol(number));
      attribute.set_integer(attribute.integers(0));
      attribute.set_kind(attribute.integers_size() > 1 ? Attribute::INTEGERS : Attribute::INTEGER);
    }
  }
}

// From "x", float32[batch, 2, 2, 2], to "y". It has the weights "w", float32[2, 2, 2, 2] of 0 to
// 15, "indices", int64[2] of 1 and 0, and "yes", a bool.
inline onnx::wire::Model OnnxModelOf(const std::vector<std::string>& lines) {
  onnx::wire::Model model;
  model.set_ir_version(10);
  model.add_opsets()->set_version(21);
  onnx::wire::Graph& graph = *model.mutable_graph();
  AddOnnxNodes(lines, *graph.mutable_nodes());
  graph.add_outputs()->set_name("y");
  graph.add_inputs()->set_name("x");
  auto& type = *graph.mutable_inputs(0)->mutable_type()->mutable_tensor();
  type.set_element_type(1);
  type.mutable_shape()->add_dims()->set_name("batch");
  for (int axis = 1; axis < 4; ++axis) type.mutable_shape()->add_dims()->set_size(2);

  const auto add_weight = [&](const char* name, int element_type, int rank) -> auto& {
    onnx::wire::Tensor& tensor = *graph.add_initializers();
    tensor.set_name(name);
    tensor.set_element_type(element_type);
    for (int axis = 0; axis < rank; ++axis) tensor.add_dims(2);
    return tensor;
  };
  onnx::wire::Tensor& w = add_weight("w", 1, 4);
  for (int i = 0; i < 16; ++i) w.add_floats(static_cast<float>(i));
  add_weight("indices", 7, 1).set_raw(std::string(1, 1) + std::string(15, 0));
  add_weight("yes", 9, 0).add_int32s(1);
  return model;
}

}  // namespace doppio::test
