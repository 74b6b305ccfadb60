// Einsum and Det.
#include "doppio/compiler/onnx/operators/table.h"
#include "doppio/compiler/onnx/operators/widen.h"

namespace doppio::onnx {
namespace {

Values Einsum(Node& node) {
  Values operands(node.inputs().size());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = AtLeast32Bits(node, node.input(i));
  const Value y =
      node.Emit("Einsum", operands, {{"equation", node.Attribute<std::string>("equation")}});
  return {node.Cast(y, node.input(0).dtype)};
}

Values Det(Node& node) { return {node.Emit("Det", {node.input(0)})}; }

}  // namespace

Translations EinsumTranslations() { return {{"Det", Det}, {"Einsum", Einsum}}; }

}  // namespace doppio::onnx
