// Operators that make tensors from shapes and a few numbers, or at random.
#include "doppio/compiler/onnx/operators/expression.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

Arg FillType(DType dtype) { return {"dtype", static_cast<int64_t>(Stored(dtype))}; }

DType TypeAttributeOr(Node& node, DType fallback) {
  const auto number = node.FindAttribute<int64_t>("dtype");
  return number ? ElementType(*number) : fallback;
}

Values ConstantOfShape(Node& node) {
  Value value = node.TensorAttribute("value");
  if (!value) value = node.Scalar(0, DType::kFloat32);
  const std::optional<double> number = node.ConstantNumber(value);
  Require(number.has_value(), "the value must have one element");
  const auto fill = [&](const Value& input, const Arg& argument) {
    return node.Emit("ConstantFill", {node.input(0), input},
                     {{"input_as_shape", 1}, argument, FillType(value.dtype)}, value.dtype);
  };
  // An argument's float has only 32 bits.
  if (value.dtype == DType::kFloat64) return {fill(value, {"value", 0})};
  if (Stored(value.dtype) == DType::kFloat32)
    return {fill({}, {"value", static_cast<float>(*number)})};
  if (value.dtype == DType::kInt64)
    return {fill({}, {"value", node.ConstantIntegers(value)->front()})};
  return {fill({}, {"value", static_cast<int64_t>(*number)})};
}

Values Range(Node& node) {
  node.IgnoreAttribute("stash_type");  // Floats are computed in float64.
  const auto input = [&](size_t index) { return Expression::Input(node, index).Widened(); };
  return {node.Cast(node.Emit("Range", {input(0), input(1), input(2)}), node.input(0).dtype)};
}

// The upper and the lower triangle share only the diagonal.
Values EyeLike(Node& node) {
  const Value x = node.input(0);
  const DType dtype = TypeAttributeOr(node, x.dtype);
  const auto k = node.Attribute<int64_t>("k", 0);
  const Value ones = node.Emit("ConstantFill", {x}, {{"value", 1}, FillType(dtype)}, dtype);
  const Value upper = node.Emit("Trilu", {ones}, {{"k", k}});
  return {node.Emit("Trilu", {upper}, {{"k", k}, {"upper", 0}})};
}

// The result is shaped like `like`, or if that is left out as the attribute says.
Value EmitRandomFill(Node& node, std::string_view type, const Value& like, Args args, DType dtype) {
  Require(!node.FindAttribute<float>("seed"),
          "the attribute seed is not supported; seed the process instead");
  Require(Stored(dtype) == DType::kFloat32, "random numbers of {} are not supported", dtype);
  if (!like) args.push_back({"shape", node.Attribute<Integers>("shape")});
  return node.Emit(type, {like}, args, dtype);
}

Value EmitRandomTensor(Node& node, std::string_view type, const Args& args) {
  const Value like = node.type().ends_with("Like") ? node.input(0) : Value();
  return EmitRandomFill(node, type, like, args,
                        TypeAttributeOr(node, like ? like.dtype : DType::kFloat32));
}

Values RandomUniform(Node& node) {
  return {EmitRandomTensor(
      node, "UniformFill",
      {{"min", node.Attribute<float>("low", 0)}, {"max", node.Attribute<float>("high", 1)}})};
}

Values RandomNormal(Node& node) {
  return {EmitRandomTensor(
      node, "GaussianFill",
      {{"mean", node.Attribute<float>("mean", 0)}, {"std", node.Attribute<float>("scale", 1)}})};
}

Values Bernoulli(Node& node) {
  const Value chance = node.input(0);
  const Value uniform = EmitRandomFill(node, "UniformFill", chance, {}, chance.dtype);
  const Value hit = node.Emit("LT", {uniform, chance}, {}, DType::kBool);
  return {node.Cast(hit, TypeAttributeOr(node, chance.dtype))};
}

// The greatest logit, after adding Gumbel noise to each, is a sample of their softmax.
Values Multinomial(Node& node) {
  const Value row = node.Emit("ExpandDims", {node.input(0)}, {{"dims", Integers{1}}});
  const Value logits =
      node.Emit("Repeat", {row, node.List({1, node.Attribute<int64_t>("sample_size", 1), 1})});
  const Value uniform = EmitRandomFill(node, "UniformFill", logits,
                                       {{"min", std::numeric_limits<float>::min()}}, logits.dtype);
  const Value exponential = node.Emit("Negative", {node.Emit("Log", {uniform})});
  const Value noisy = node.Emit("Sub", {logits, node.Emit("Log", {exponential})});
  const Value samples = node.Emit("ArgMax", {noisy}, {{"keepdims", 0}}, DType::kInt64);
  return {node.Cast(samples, TypeAttributeOr(node, DType::kInt32))};
}

}  // namespace

Translations FillTranslations() {
  return {{"Bernoulli", Bernoulli},
          {"ConstantOfShape", ConstantOfShape},
          {"EyeLike", EyeLike},
          {"Multinomial", Multinomial},
          {"RandomNormal", RandomNormal},
          {"RandomNormalLike", RandomNormal},
          {"RandomUniform", RandomUniform},
          {"RandomUniformLike", RandomUniform},
          {"Range", Range}};
}

}  // namespace doppio::onnx
