// Operators that report or change shapes, or that move elements by position alone.
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

Values ShapeOfInput(Node& node) {
  const Arg start = {"start", node.Attribute<int64_t>("start", 0)};
  const auto end = node.FindAttribute<int64_t>("end");
  return {node.Emit("Shape", {node.input(0)}, end ? Args{start, {"end", *end}} : Args{start},
                    DType::kInt64)};
}

Values SizeOfInput(Node& node) { return {node.Emit("Size", {node.input(0)}, {}, DType::kInt64)}; }

Values Reshape(Node& node) {
  return {node.Emit("Reshape", {node.input(0), node.input(1)},
                    {{"allowzero", node.Attribute<int64_t>("allowzero", 0)}})};
}

Values Flatten(Node& node) {
  return {node.Emit("Flatten", {node.input(0)}, {{"axis", node.Attribute<int64_t>("axis", 1)}})};
}

// A list that was the attribute `name` until the opset `since` made it an input. It may be left
// out.
Value ListSince(Node& node, int64_t since, std::string_view name, size_t input) {
  if (node.opset() >= since) return node.optional_input(input);
  const auto list = node.FindAttribute<Integers>(name);
  return list ? node.List(*list) : Value();
}

Value EmitAlongAxes(Node& node, std::string_view type, const Value& axes) {
  const Value x = node.input(0);
  const std::optional<Integers> dims = node.ConstantIntegers(axes);
  if (!dims) return node.Emit(type, {x, axes});
  return dims->empty() ? x : node.Emit(type, {x}, {{"dims", *dims}});
}

Values Squeeze(Node& node) {
  const Value axes = ListSince(node, 13, "axes", 1);
  if (!axes) return {node.Emit("Squeeze", {node.input(0)}, {{"all", 1}})};
  return {EmitAlongAxes(node, "Squeeze", axes)};
}

Values Unsqueeze(Node& node) {
  const Value axes = ListSince(node, 13, "axes", 1);
  Require(static_cast<bool>(axes), "the axes are missing");
  return {EmitAlongAxes(node, "ExpandDims", axes)};
}

Values Transpose(Node& node) {
  return {
      node.Emit("Transpose", {node.input(0)}, {{"axes", node.Attribute<Integers>("perm", {})}})};
}

Values Concat(Node& node) {
  return {node.Emit("Concat", node.inputs(), {{"axis", node.Attribute<int64_t>("axis")}})};
}

Values Split(Node& node) {
  const Value x = node.input(0);
  const Value sizes = ListSince(node, 13, "split", 1);
  const auto count = node.FindAttribute<int64_t>("num_outputs");
  Require(!count || !sizes, "it has both num_outputs and sizes");
  Require(!count || std::cmp_equal(*count, node.output_count()),
          "num_outputs is {}, but it has {} outputs", count.value_or(0), node.output_count());
  const Arg axis = {"axis", node.Attribute<int64_t>("axis", 0)};
  const std::vector types(node.output_count(), x.dtype);
  if (const auto constant = node.ConstantIntegers(sizes))
    return node.EmitMany("Split", {x}, {axis, {"split", *constant}}, types);
  return node.EmitMany("Split", {x, sizes}, {axis, {"uneven", count ? 1 : 0}}, types);
}

// Gives an operator its lists: as arguments if all are constant, and otherwise as inputs.
Value EmitWithLists(Node& node, std::string_view type, Values inputs, Args args,
                    const std::vector<std::pair<std::string_view, Value>>& lists) {
  const bool constant = std::ranges::all_of(
      lists, [&](const auto& list) { return !list.second || node.constant(list.second); });
  for (const auto& [name, list] : lists) {
    if (!constant) inputs.push_back(list);
    if (constant && list) args.push_back({name, *node.ConstantIntegers(list)});
  }
  return node.Emit(type, std::move(inputs), args);
}

Values Slice(Node& node) {
  const Value starts = ListSince(node, 10, "starts", 1);
  const Value ends = ListSince(node, 10, "ends", 2);
  Require(starts && ends, "the starts or the ends are missing");
  Value axes = ListSince(node, 10, "axes", 3);
  const Value steps = node.optional_input(4);
  // Only the last inputs of an operator can be left out.
  if (!axes && steps && !(node.constant(starts) && node.constant(ends) && node.constant(steps)))
    axes = node.Emit("Range", {node.Emit("Size", {starts}, {}, DType::kInt64)});
  return {EmitWithLists(node, "StridedSlice", {node.input(0)}, {},
                        {{"starts", starts}, {"ends", ends}, {"axes", axes}, {"steps", steps}})};
}

Values Expand(Node& node) { return {node.Emit("Expand", {node.input(0), node.input(1)})}; }

Values Tile(Node& node) { return {node.Emit("Repeat", {node.input(0), node.input(1)})}; }

// 0, false or the empty string.
Value DefaultPadValue(Node& node, DType dtype) {
  return {node.Constant(Tensor(Stored(dtype), {})).name, dtype};
}

Values Pad(Node& node) {
  const Value x = node.input(0);
  const Value pads = ListSince(node, 11, "pads", 1);
  Require(static_cast<bool>(pads), "the pads are missing");
  Value value = node.optional_input(2);
  if (node.opset() < 11)
    value = node.Cast(node.Scalar(node.Attribute<float>("value", 0), DType::kFloat32), x.dtype);
  return {EmitWithLists(node, "Pad", {x, value ? value : DefaultPadValue(node, x.dtype)},
                        {{"mode", node.Attribute<std::string>("mode", "constant")}},
                        {{"pads", pads}, {"axes", node.optional_input(3)}})};
}

// Division rounds toward 0, so an odd element is added or removed at the end.
Values CenterCropPad(Node& node) {
  const Value x = node.input(0);
  const Args axes = {{"axes", node.Attribute<Integers>("axes", {})}};
  const Value growth = node.Emit("Sub", {node.Cast(node.input(1), DType::kInt64),
                                         node.Emit("Shape", {x}, axes, DType::kInt64)});
  const Value before = node.Emit("Div", {growth, node.Scalar(2, DType::kInt64)});
  const Value pads =
      node.Emit("Concat", {before, node.Emit("Sub", {growth, before})}, {{"axis", 0}});
  return {node.Emit("Pad", {x, DefaultPadValue(node, x.dtype), pads}, axes)};
}

Values MoveBlocks(Node& node) {
  return {node.Emit(node.type(), {node.input(0)},
                    {{"block_size", node.Attribute<int64_t>("blocksize")},
                     {"mode", node.Attribute<std::string>("mode", "DCR")}})};
}

}  // namespace

Translations MovementTranslations() {
  return {{"CenterCropPad", CenterCropPad},
          {"Concat", Concat},
          {"DepthToSpace", MoveBlocks},
          {"Expand", Expand},
          {"Flatten", Flatten},
          {"Pad", Pad},
          {"Reshape", Reshape},
          {"Shape", ShapeOfInput},
          {"Size", SizeOfInput},
          {"Slice", Slice},
          {"SpaceToDepth", MoveBlocks},
          {"Split", Split},
          {"Squeeze", Squeeze},
          {"Tile", Tile},
          {"Transpose", Transpose},
          {"Unsqueeze", Unsqueeze}};
}

}  // namespace doppio::onnx
