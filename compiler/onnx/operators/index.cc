// Operators that take or make indices.
#include "doppio/compiler/onnx/operators/expression.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

Arg IntegerAttribute(Node& node, std::string_view name, int64_t fallback) {
  return {name, node.Attribute<int64_t>(name, fallback)};
}

Value GatherAlong(Node& node, const Value& x, const Value& indices, int64_t axis) {
  return node.Emit("Gather", {x, indices}, {{"axis", axis}, {"wrap_indices", 1}});
}

Values Gather(Node& node) {
  return {GatherAlong(node, node.input(0), node.input(1), node.Attribute<int64_t>("axis", 0))};
}

Values GatherElements(Node& node) {
  return {node.Emit("GatherElements", {node.input(0), node.input(1)},
                    {IntegerAttribute(node, "axis", 0)})};
}

Values GatherND(Node& node) {
  return {node.Emit("GatherND", {node.input(0), node.input(1)},
                    {IntegerAttribute(node, "batch_dims", 0)})};
}

Value EmitScatter(Node& node, std::string_view type, Args args) {
  const Value x = node.input(0);
  const std::string reduction = node.Attribute<std::string>("reduction", "none");
  if (reduction == "none") return node.Emit(type, {x, node.input(2), node.input(1)}, args);
  Require(reduction != "mean" || x.dtype != DType::kBool, "there is no mean of bool");
  args.push_back({"reduction", reduction});
  const auto wide = [&](size_t index) {
    const Expression input = Expression::Input(node, index);
    return input.dtype == DType::kBool ? input.Cast(DType::kInt32) : input.Widened();
  };
  return node.Cast(node.Emit(type, {wide(0), wide(2), node.input(1)}, args), x.dtype);
}

Values ScatterElements(Node& node) {
  return {EmitScatter(node, "ScatterElements", {IntegerAttribute(node, "axis", 0)})};
}

Values ScatterND(Node& node) { return {EmitScatter(node, "ScatterND", {})}; }

Values TensorScatter(Node& node) {
  const std::string mode = node.Attribute<std::string>("mode", "linear");
  Require(mode == "linear" || mode == "circular", "the mode must be linear or circular");
  return {
      node.Emit("TensorScatter", {node.input(0), node.input(1), node.optional_input(2)},
                {IntegerAttribute(node, "axis", -2), {"circular", mode == "circular" ? 1 : 0}})};
}

Values OneHot(Node& node) {
  const Value values = node.input(2);
  return {node.Emit(
      "OneHot",
      {node.Cast(node.input(0), DType::kInt64), node.Cast(node.input(1), DType::kInt64), values},
      {IntegerAttribute(node, "axis", -1)}, values.dtype)};
}

// The one element of a constant list of integers.
std::optional<int64_t> SingleConstantInteger(const Node& node, const Value& value) {
  const std::optional<Integers> list = node.ConstantIntegers(value);
  return list && list->size() == 1 ? std::optional(list->front()) : std::nullopt;
}

Values TopK(Node& node) {
  node.IgnoreAttribute("sorted");  // Without it any order will do.
  const Value x = node.input(0);
  const Value wide = Expression(node, x).Widened();
  const Value k = node.opset() < 10 ? node.List({node.Attribute<int64_t>("k")}) : node.input(1);
  const int64_t count = SingleConstantInteger(node, k).value_or(0);
  const Values best = node.EmitMany("TopK", {wide, count > 0 ? Value() : k},
                                    {{"k", count},
                                     IntegerAttribute(node, "axis", -1),
                                     IntegerAttribute(node, "largest", 1),
                                     {"pad", 0}},
                                    {wide.dtype, DType::kInt64});
  return {node.Cast(best[0], x.dtype), best[1]};
}

Value TruePositions(Node& node, const Value& x) {
  return node.Emit("NonZero", {node.Cast(x, DType::kBool)}, {}, DType::kInt64);
}

Values NonZero(Node& node) { return {TruePositions(node, node.input(0))}; }

// The first input and the axis to go along. Without an axis, the input is flattened.
std::pair<Value, int64_t> AlongAxisOrFlat(Node& node) {
  if (const auto axis = node.FindAttribute<int64_t>("axis")) return {node.input(0), *axis};
  return {node.Emit("FlattenToVec", {node.input(0)}), 0};
}

Values Compress(Node& node) {
  const auto [x, axis] = AlongAxisOrFlat(node);
  const Value kept =
      node.Emit("Squeeze", {TruePositions(node, node.input(1))}, {{"dims", Integers{0}}});
  return {GatherAlong(node, x, kept, axis)};
}

Values Unique(Node& node) {
  const auto [x, axis] = AlongAxisOrFlat(node);
  const Value numbers = x.dtype == DType::kBool ? node.Cast(x, DType::kInt32) : x;
  Values outputs = node.EmitMany("UniqueSlices", {Expression(node, numbers).Widened()},
                                 {{"axis", axis}, IntegerAttribute(node, "sorted", 1)},
                                 std::vector(3, DType::kInt64));
  outputs.insert(outputs.begin(), GatherAlong(node, x, outputs[0], axis));
  return outputs;
}

Values Trilu(Node& node) {
  const Value k = node.optional_input(1);
  const std::optional<int64_t> constant = SingleConstantInteger(node, k);
  return {node.Emit("Trilu", {node.input(0), constant ? Value() : k},
                    {IntegerAttribute(node, "upper", 1), {"k", constant.value_or(0)}})};
}

Values ReverseSequence(Node& node) {
  const auto time = node.Attribute<int64_t>("time_axis", 0);
  Require(node.Attribute<int64_t>("batch_axis", 1) == (time == 0 ? 1 : 0),
          "one of batch_axis and time_axis must be 0, and the other 1");
  return {node.Emit("ReverseSequence", {node.input(0), node.input(1)}, {{"time_axis", time}})};
}

Values NonMaxSuppression(Node& node) {
  const auto input_or_zero = [&](size_t index, DType dtype) {
    return node.optional_input(index) ? node.input(index) : node.Scalar(0, dtype);
  };
  return {node.Emit("NonMaxSuppression",
                    {node.input(0), node.input(1), input_or_zero(2, DType::kInt64),
                     input_or_zero(3, DType::kFloat32), node.optional_input(4)},
                    {IntegerAttribute(node, "center_point_box", 0)}, DType::kInt64)};
}

}  // namespace

Translations IndexTranslations() {
  return {{"Compress", Compress},
          {"Gather", Gather},
          {"GatherElements", GatherElements},
          {"GatherND", GatherND},
          {"NonMaxSuppression", NonMaxSuppression},
          {"NonZero", NonZero},
          {"OneHot", OneHot},
          {"ReverseSequence", ReverseSequence},
          {"Scatter", ScatterElements},
          {"ScatterElements", ScatterElements},
          {"ScatterND", ScatterND},
          {"TensorScatter", TensorScatter},
          {"TopK", TopK},
          {"Trilu", Trilu},
          {"Unique", Unique}};
}

}  // namespace doppio::onnx
