// Einsum and Det.
#include "doppio/compiler/onnx/operators/expression.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

Values Einsum(Node& node) {
  Values operands(node.inputs().size());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = Expression::Input(node, i).Widened();
  const Value y =
      node.Emit("Einsum", operands, {{"equation", node.Attribute<std::string>("equation")}});
  return {node.Cast(y, node.input(0).dtype)};
}

Values Det(Node& node) { return {node.Emit("Det", {node.input(0)})}; }

}  // namespace

Translations EinsumTranslations() { return {{"Det", Det}, {"Einsum", Einsum}}; }

}  // namespace doppio::onnx
