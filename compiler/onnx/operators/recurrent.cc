// LSTM, GRU and RNN.
#include "doppio/compiler/onnx/operators/forward_attribute.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

Values RecurrentLayer(Node& node) {
  constexpr size_t kSequenceLens = 4;
  Args args;
  ForwardAttribute<std::string>(node, "direction", args);
  ForwardAttribute<int64_t>(node, "hidden_size", args);
  ForwardAttribute<int64_t>(node, "layout", args);
  ForwardAttribute<float>(node, "clip", args);
  ForwardAttribute<Strings>(node, "activations", args);
  ForwardAttribute<Floats>(node, "activation_alpha", args);
  ForwardAttribute<Floats>(node, "activation_beta", args);
  if (node.type() == "LSTM") ForwardAttribute<int64_t>(node, "input_forget", args);
  if (node.type() == "GRU") ForwardAttribute<int64_t>(node, "linear_before_reset", args);

  const DType dtype = node.input(0).dtype;
  Values inputs = node.inputs();
  while (!inputs.back()) inputs.pop_back();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i])
      inputs[i] = node.Constant(Tensor(i == kSequenceLens ? DType::kInt32 : DType::kFloat32, {0}));
  }
  const size_t outputs = std::max<size_t>(node.output_count(), 1);
  return node.EmitMany(node.type(), inputs, args, std::vector(outputs, dtype));
}

}  // namespace

Translations RecurrentTranslations() {
  return {{"GRU", RecurrentLayer}, {"LSTM", RecurrentLayer}, {"RNN", RecurrentLayer}};
}

}  // namespace doppio::onnx
