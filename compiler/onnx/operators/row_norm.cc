// LayerNormalization and RMSNormalization.
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

// We compute in X's type or in float32, so a node that asks for more is refused.
void RequireStashOfAtMost32Bits(Node& node) {
  const DType stash = ElementType(node.Attribute<int64_t>("stash_type", 1));
  Require(Stored(stash) == DType::kFloat32, "the stash_type {} is not supported", stash);
}

// Our operators take one factor for each element of a row. Any other scale is applied afterwards.
bool SpansLastAxis(Node& node, const Value& parameter, int64_t axis) {
  const Tensor* constant = node.constant(parameter);
  return axis == -1 && constant != nullptr && constant->shape().rank() == 1 &&
         constant->shape()[0] > 1;
}

Values LayerNormalization(Node& node) {
  RequireStashOfAtMost32Bits(node);
  const auto axis = node.Attribute<int64_t>("axis", -1);
  const Value x = node.input(0);
  const Value scale = node.input(1);
  const Value bias = node.optional_input(2);
  const bool affine = SpansLastAxis(node, scale, axis) && SpansLastAxis(node, bias, axis);
  std::vector<DType> types = {x.dtype};
  if (node.has_output(1) || node.has_output(2)) types.resize(3, Stored(x.dtype));
  Values outputs = node.EmitMany("LayerNorm", affine ? Values{x, scale, bias} : Values{x},
                                 {{"axis", axis},
                                  {"epsilon", node.Attribute<float>("epsilon", 1e-5F)},
                                  {"elementwise_affine", affine ? 1 : 0},
                                  {"keepdims", 1}},
                                 types);
  if (!affine) outputs[0] = node.Emit("Mul", {outputs[0], scale});
  if (!affine && bias) outputs[0] = node.Emit("Add", {outputs[0], bias});
  for (size_t i = 1; i < outputs.size(); ++i) outputs[i] = node.Cast(outputs[i], DType::kFloat32);
  if (node.has_output(2)) outputs[2] = node.Emit("Reciprocal", {outputs[2]});
  return outputs;
}

Values RmsNormalization(Node& node) {
  RequireStashOfAtMost32Bits(node);
  const auto axis = node.Attribute<int64_t>("axis", -1);
  const Args args = {{"axis", axis}, {"eps", node.Attribute<float>("epsilon", 1e-5F)}};
  const Value x = node.input(0);
  const Value scale = node.input(1);
  if (SpansLastAxis(node, scale, axis))
    return {node.Emit("RMSNorm", {x, scale}, args, scale.dtype)};
  return {node.Emit("Mul", {node.Emit("RMSNorm", {x}, args), scale}, {}, scale.dtype)};
}

}  // namespace

Translations RowNormTranslations() {
  return {{"LayerNormalization", LayerNormalization}, {"RMSNormalization", RmsNormalization}};
}

}  // namespace doppio::onnx
