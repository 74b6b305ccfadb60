// Operators that read images between their pixels.
#include "doppio/compiler/onnx/operators/forward_attribute.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

// Small integers pass through float32. What lies between them is rounded, and the cast saturates.
Values EmitResize(Node& node, Values inputs, Args args) {
  const auto mode = node.Attribute<std::string>("mode", "nearest");
  args.push_back({"mode", mode});
  const DType dtype = inputs[0].dtype;
  const bool blends = mode != "nearest";
  const bool small = (dtype == DType::kBool && !blends) || dtype == DType::kUInt8 ||
                     dtype == DType::kInt8 || dtype == DType::kUInt16 || dtype == DType::kInt16;
  if (small) inputs[0] = node.Cast(inputs[0], DType::kFloat32);
  const Value y = node.Emit("Resize", inputs, args);
  return {node.Cast(small && blends ? node.Emit("Round", {y}) : y, dtype)};
}

// Resize was the same in opset 10.
Values Upsample(Node& node) {
  const std::optional<Floats> listed = node.FindAttribute<Floats>("scales");
  const Value scales =
      listed ? node.Constant(Tensor::Of({std::ssize(*listed)}, *listed)) : node.input(1);
  return EmitResize(node, {node.input(0), scales},
                    {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "simple"}});
}

Values Resize(Node& node) {
  if (node.opset() < 11) return Upsample(node);
  const auto coordinates =
      node.Attribute<std::string>("coordinate_transformation_mode", "half_pixel");
  Args args = {{"coordinate_transformation_mode", coordinates}};
  for (const char* name : {"nearest_mode", "keep_aspect_ratio_policy"})
    ForwardAttribute<std::string>(node, name, args);
  for (const char* name : {"cubic_coeff_a", "extrapolation_value"})
    ForwardAttribute<float>(node, name, args);
  for (const char* name : {"exclude_outside", "antialias"})
    ForwardAttribute<int64_t>(node, name, args);
  ForwardAttribute<Integers>(node, "axes", args);

  // An empty tensor stands for an input that is left out.
  const auto given = [&](size_t index) {
    const Value value = node.optional_input(index);
    const Tensor* constant = value ? node.constant(value) : nullptr;
    return constant != nullptr && constant->shape().elements() == 0 ? Value() : value;
  };
  const Value scales = given(2);
  const Value sizes = given(3);
  Require((scales || sizes) && !(sizes && scales && node.constant(scales) != nullptr),
          "it must have either scales or sizes");
  Values inputs = {node.input(0), sizes ? sizes : scales};
  if (coordinates == "tf_crop_and_resize") inputs.push_back(node.input(1));
  return EmitResize(node, inputs, args);
}

Values GridSample(Node& node) {
  auto mode = node.Attribute<std::string>("mode", "linear");
  if (mode.starts_with("bi")) mode.erase(0, 2);  // Bilinear and bicubic, before opset 20.
  Args args = {{"mode", mode}};
  ForwardAttribute<std::string>(node, "padding_mode", args);
  ForwardAttribute<int64_t>(node, "align_corners", args);
  return {node.Emit("GridSample", {node.input(0), node.input(1)}, args)};
}

Values AffineGrid(Node& node) {
  Args args;
  ForwardAttribute<int64_t>(node, "align_corners", args);
  return {node.Emit("AffineGrid", {node.input(0), node.input(1)}, args)};
}

Values RoiAlign(Node& node) {
  const auto coordinates = node.Attribute<std::string>(
      "coordinate_transformation_mode", node.opset() < 16 ? "output_half_pixel" : "half_pixel");
  Require(coordinates == "half_pixel" || coordinates == "output_half_pixel",
          "there is no coordinate_transformation_mode {}", coordinates);
  Args args = {{"aligned", coordinates == "half_pixel" ? 1 : 0}};
  ForwardAttribute<int64_t>(node, "output_height", args, "pooled_h");
  ForwardAttribute<int64_t>(node, "output_width", args, "pooled_w");
  ForwardAttribute<int64_t>(node, "sampling_ratio", args);
  ForwardAttribute<float>(node, "spatial_scale", args);
  ForwardAttribute<std::string>(node, "mode", args);
  return {node.Emit("RoIAlign", {node.input(0), node.input(1), node.input(2)}, args)};
}

}  // namespace

Translations SamplingTranslations() {
  return {{"AffineGrid", AffineGrid},
          {"GridSample", GridSample},
          {"Resize", Resize},
          {"RoiAlign", RoiAlign},
          {"Upsample", Upsample}};
}

}  // namespace doppio::onnx
