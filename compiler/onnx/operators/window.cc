// Convolution and pooling.
#include "doppio/compiler/onnx/operators/window.h"

#include "doppio/compiler/onnx/operators/forward_attribute.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

Args WindowOf(Node& node) {
  Args args;
  ForwardAttribute<Integers>(node, "kernel_shape", args, "kernels");
  for (const char* name : {"strides", "dilations", "pads"})
    ForwardAttribute<Integers>(node, name, args);
  const auto auto_pad = node.Attribute<std::string>("auto_pad", "NOTSET");
  if (auto_pad == "VALID") {
    args.push_back({"legacy_pad", 1});
  } else if (auto_pad != "NOTSET" && !auto_pad.empty()) {
    args.push_back({"auto_pad", auto_pad});
  }
  return args;
}

Values Convolve(Node& node) {
  Args args = ConvolutionOf(node);
  if (node.type() == "ConvTranspose") {
    ForwardAttribute<Integers>(node, "output_padding", args, "adjs");
    ForwardAttribute<Integers>(node, "output_shape", args);
  }
  return {node.Emit(node.type(), node.inputs(), args)};
}

Args PoolingOf(Node& node) {
  Args args = WindowOf(node);
  if (node.Flag("ceil_mode")) args.push_back({"ceil_mode", 1});
  return args;
}

Arg ExponentOf(Node& node) { return {"p", static_cast<float>(node.Attribute<int64_t>("p", 2))}; }

Values MaxPool(Node& node) {
  Args args = PoolingOf(node);
  if (node.Flag("storage_order")) args.push_back({"storage_order", 1});
  const Value given = node.input(0);
  const bool bytes = given.dtype == DType::kUInt8 || given.dtype == DType::kInt8;
  const Value x = bytes ? node.Cast(given, DType::kFloat32) : given;
  std::vector<DType> types = {x.dtype};
  if (node.has_output(1)) types.push_back(DType::kInt64);
  Values results = node.EmitMany("MaxPool", {x}, args, types);
  results[0] = node.Cast(results[0], given.dtype);
  return results;
}

Values AveragePool(Node& node) {
  return {node.Emit("AveragePool", {node.input(0)}, AveragePoolingOf(node))};
}

Values LpPool(Node& node) {
  Args args = PoolingOf(node);
  args.push_back(ExponentOf(node));
  return {node.Emit("LpPool", {node.input(0)}, args)};
}

Values GlobalPool(Node& node) {
  const std::string_view type = node.type().substr(std::string_view("Global").size());
  Args args = {{"global_pooling", 1}};
  if (type == "LpPool") args.push_back(ExponentOf(node));
  return {node.Emit(type, {node.input(0)}, args)};
}

Values MaxUnpool(Node& node) { return {node.Emit("MaxUnpool", node.inputs(), WindowOf(node))}; }

Values Col2Im(Node& node) {
  return {node.Emit("SumPatches", {node.input(0), node.input(1), node.input(2)}, WindowOf(node))};
}

}  // namespace

Args ConvolutionOf(Node& node) {
  Args args = WindowOf(node);
  args.push_back({"group", node.Attribute<int64_t>("group", 1)});
  return args;
}

Args AveragePoolingOf(Node& node) {
  Args args = PoolingOf(node);
  if (node.Flag("count_include_pad")) {
    const auto dilations = node.Attribute<Integers>("dilations", {});
    Require(
        !node.Flag("ceil_mode") || dilations == Integers(dilations.size(), 1),
        "with dilations, ceil_mode and count_include_pad, ONNX's tests and ONNX Runtime disagree "
        "about the divisor");
    args.push_back({"count_include_pad", 1});
  }
  return args;
}

Translations WindowTranslations() {
  return {{"AveragePool", AveragePool},
          {"Col2Im", Col2Im},
          {"Conv", Convolve},
          {"ConvTranspose", Convolve},
          {"GlobalAveragePool", GlobalPool},
          {"GlobalLpPool", GlobalPool},
          {"GlobalMaxPool", GlobalPool},
          {"LpPool", LpPool},
          {"MaxPool", MaxPool},
          {"MaxUnpool", MaxUnpool}};
}

}  // namespace doppio::onnx
