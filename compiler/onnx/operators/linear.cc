// Matrix products.
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

Values MatMul(Node& node) {
  return {node.Emit("BatchMatMul", {node.input(0), node.input(1)},
                    {{"broadcast", 1}, {"scalar_dot", 1}})};
}

bool IsBiasOf(const Tensor* c, const Tensor* b, bool transposed) {
  return c != nullptr && b != nullptr && b->shape().rank() == 2 &&
         c->shape() == Shape{b->shape()[transposed ? 0 : 1]};
}

Values Gemm(Node& node) {
  const auto scaled = [&](const Value& value, float factor) {
    return factor == 1 ? value : node.Emit("Scale", {value}, {{"scale", factor}});
  };
  const auto alpha = node.Attribute<float>("alpha", 1);
  const auto beta = node.Attribute<float>("beta", 1);
  const bool trans_a = node.Flag("transA");
  const bool trans_b = node.Flag("transB");
  const Value a = node.input(0);
  const Value b = node.input(1);
  const Value c = beta != 0 ? node.optional_input(2) : Value();
  const auto multiply = [&](const Value& bias) {
    if (!trans_a) return node.Emit(trans_b ? "FC" : "FCTransposed", {a, b, bias}, {{"axis", -1}});
    return node.Emit("BatchMatMul", {a, b},
                     {{"trans_a", 1}, {"trans_b", trans_b ? 1 : 0}, {"broadcast", 1}});
  };
  if (!trans_a && alpha == 1 && beta == 1 && IsBiasOf(node.constant(c), node.constant(b), trans_b))
    return {multiply(c)};
  const Value product = scaled(multiply({}), alpha);
  return {c ? node.Emit("Add", {product, scaled(c, beta)}) : product};
}

}  // namespace

Translations LinearTranslations() { return {{"Gemm", Gemm}, {"MatMul", MatMul}}; }

}  // namespace doppio::onnx
