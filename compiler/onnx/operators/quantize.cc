// Quantising, dequantising, and products of quantised tensors.
#include "doppio/compiler/onnx/operators/quantize.h"

#include "doppio/compiler/onnx/narrow_types.h"
#include "doppio/compiler/onnx/operators/expression.h"
#include "doppio/compiler/onnx/operators/forward_attribute.h"
#include "doppio/compiler/onnx/operators/table.h"
#include "doppio/compiler/onnx/operators/window.h"

namespace doppio::onnx {
namespace {

Args GranularityOf(Node& node) {
  Args args;
  for (const char* name : {"axis", "block_size"}) ForwardAttribute<int64_t>(node, name, args);
  return args;
}

Value EmitQuantize(Node& node, const Value& x, const Value& scale, const Value& zero_point,
                   DType dtype, Args args = {}) {
  Require(SizeOf(dtype) <= 2 && dtype == Stored(dtype) && dtype != DType::kBool,
          "quantising to {} is not supported", dtype);
  const Arg result_type = {"dtype", static_cast<int64_t>(dtype)};
  if (!zero_point) args.push_back(result_type);
  return node.Emit("QuantizeLinear", {x, scale, zero_point}, args, dtype);
}

// A value with the type of a QuantizeLinear's result.
Value QuantizedTypeOf(Node& node, const Value& zero_point) {
  const auto number = node.Attribute<int64_t>("output_dtype", 0);
  if (number == 0) return zero_point ? zero_point : Value{.dtype = DType::kUInt8};
  const NarrowType* narrow = FindNarrowType(number);
  const DType dtype = narrow != nullptr ? narrow->widened : ElementType(number);
  Require(!zero_point || (zero_point.dtype == dtype && zero_point.narrow == narrow),
          "output_dtype is not the type of the zero point");
  return {.dtype = dtype, .narrow = narrow};
}

Values TranslateQuantizeLinear(Node& node) {
  node.IgnoreAttribute("saturate");  // It concerns only floats, which are refused.
  const Value given = node.input(0);
  const Value x = given.dtype == DType::kInt32 ? node.Cast(given, DType::kFloat32) : given;
  const Value scale = node.input(1);
  const Value zero_point = node.optional_input(2);
  if (const auto number = node.Attribute<int64_t>("precision", 0); number != 0) {
    const DType precision = ElementType(number);
    Require(precision == DType::kFloat32 || precision == scale.dtype,
            "a precision of {} is not supported", precision);
  }
  const Value type = QuantizedTypeOf(node, zero_point);
  const NarrowType* narrow = type.narrow;
  if (narrow != nullptr)
    Require(narrow->is_integer(), "quantising to {} is not supported", narrow->name);
  const Expression y(node,
                     EmitQuantize(node, x, scale, zero_point, type.dtype, GranularityOf(node)));
  if (narrow == nullptr) return {y};
  const Expression saturated = y.Widened().AtLeast(narrow->lowest()).AtMost(narrow->highest());
  return {{.name = saturated.Cast(y.dtype).name, .dtype = y.dtype, .narrow = narrow}};
}

// The narrow floats are held in float32. Dequantising ones gives each of them its scale.
Value ScaledFloats(Node& node, const QuantizedValue& x) {
  if (x.zero_point) {
    const Tensor* zeros = node.constant(x.zero_point);
    Require(zeros != nullptr && zeros->dtype() == DType::kFloat32 &&
                std::ranges::all_of(zeros->values<float>(), [](float zero) { return zero == 0; }),
            "the zero point of {} must be a constant 0", x.integers.narrow->name);
  }
  const Value ones = Expression(node, x.integers).Ones(DType::kInt32);
  const Value scales =
      node.Emit("DequantizeLinear", {ones, x.scale}, GranularityOf(node), x.scale.dtype);
  return node.Emit("Mul", {scales, x.integers});
}

Value AsOutputType(Node& node, const Value& y) {
  const auto number = node.Attribute<int64_t>("output_dtype", 0);
  return number != 0 ? node.Cast(y, ElementType(number)) : y;
}

Values TranslateDequantizeLinear(Node& node) {
  const QuantizedValue x = QuantizedValue::Input(node, 0);
  if (x.integers.narrow != nullptr && !x.integers.narrow->is_integer())
    return {AsOutputType(node, ScaledFloats(node, x))};
  return {AsOutputType(node, node.Emit("DequantizeLinear", {x.integers, x.scale, x.zero_point},
                                       GranularityOf(node), x.scale.dtype))};
}

Values TranslateDequantizePacked(Node& node) {
  const Args args = {{"format", node.Attribute<std::string>("format")},
                     {"shape", node.Attribute<Integers>("shape")}};
  return {
      AsOutputType(node, node.Emit("DequantizePacked", {node.input(0)}, args, DType::kFloat32))};
}

Values TranslateDynamicQuantizeLinear(Node& node) {
  return node.EmitMany("DynamicQuantizeLinear", {node.input(0)}, {},
                       {DType::kUInt8, DType::kFloat32, DType::kUInt8});
}

Values TranslateIntegerProduct(Node& node) {
  return {IntegerSums(node, node.type(), {node.input(0), {}, node.optional_input(2)},
                      {node.input(1), {}, node.optional_input(3)},
                      node.type() == "ConvInteger" ? ConvolutionOf(node) : Args())};
}

// A constant of one element becomes a scalar, which broadcasts to anything and adds no axis.
std::optional<Value> AsScalarScale(Node& node, const Value& scale) {
  const std::optional<double> number = node.ConstantNumber(scale);
  if (!number || Stored(scale.dtype) != DType::kFloat32) return std::nullopt;
  return node.constant(scale)->shape().rank() == 0 ? scale : node.Scalar(*number, scale.dtype);
}

// Makes [M] into [M, 1], and leaves [..., M, 1] as it is.
Value AlongRows(Node& node, const Value& scale) {
  const Value batch = node.Emit("Shape", {scale}, {{"start", 0}, {"end", -2}}, DType::kInt64);
  return node.Emit("Reshape",
                   {scale, node.Emit("Concat", {batch, node.List({-1, 1})}, {{"axis", 0}})});
}

Values TranslateQLinearMatMul(Node& node) {
  const QuantizedValue a = QuantizedValue::Input(node, 0);
  const QuantizedValue b = QuantizedValue::Input(node, 3);
  const Value sums = IntegerSums(node, "MatMulInteger", a, b);
  const std::optional<Value> a_scale = AsScalarScale(node, a.scale);
  const Value b_scale = AsScalarScale(node, b.scale).value_or(b.scale);
  Value y = ScaledSums(node, sums, a_scale ? *a_scale : AlongRows(node, a.scale), b_scale);
  // Other scales may have more axes than the product of a vector.
  if (!a_scale || node.constant(b_scale) == nullptr) y = Expression(node, y).ShapedLike(sums);
  return {QuantizeResult(node, y, 6, a.integers.dtype)};
}

// Makes [M] into [M, 1, ...], with a 1 for each spatial axis of the filters `w`.
Value AlongChannels(Node& node, const Value& values, const Value& w) {
  if (const Tensor* filters = node.constant(w)) {
    Integers shape(std::max(filters->shape().rank() - 1, 1), 1);
    shape[0] = -1;
    return node.Emit("Reshape", {values}, {{"shape", shape}});
  }
  const Expression window(node, node.Emit("Shape", {w}, {{"start", 2}}, DType::kInt64));
  return node.Emit(
      "Reshape", {values, node.Emit("Concat", {node.List({-1}), window.AtMost(1)}, {{"axis", 0}})});
}

Values TranslateQLinearConv(Node& node) {
  const QuantizedValue x = QuantizedValue::Input(node, 0);
  const QuantizedValue w = QuantizedValue::Input(node, 3);
  Value sums = IntegerSums(node, "ConvInteger", x, w, ConvolutionOf(node));
  if (const Value bias = node.optional_input(8))
    sums = node.Emit("Add", {sums, AlongChannels(node, bias, w.integers)});
  const std::optional<Value> w_scale = AsScalarScale(node, w.scale);
  const Value y = ScaledSums(node, sums, node.Emit("Reshape", {x.scale, node.List({})}),
                             w_scale ? *w_scale : AlongChannels(node, w.scale, w.integers));
  return {QuantizeResult(node, y, 6, x.integers.dtype)};
}

}  // namespace

Value IntegerSums(Node& node, std::string_view type, const QuantizedValue& a,
                  const QuantizedValue& b, const Args& args) {
  // Only the last inputs of an operator can be left out.
  const bool needs_zero = b.zero_point && !a.zero_point;
  const Value a_zero = needs_zero ? node.Scalar(0, a.integers.dtype) : a.zero_point;
  return node.Emit(type, {a.integers, b.integers, a_zero, b.zero_point}, args, DType::kInt32);
}

Value ScaledSums(Node& node, const Value& sums, const Value& a_scale, const Value& b_scale) {
  const Value scale = node.Emit("Mul", {a_scale, b_scale});
  return node.Emit("Mul", {node.Cast(sums, DType::kFloat32), scale}, {}, scale.dtype);
}

Value QuantizeResult(Node& node, const Value& y, size_t scale, DType fallback) {
  const Value zero_point = node.optional_input(scale + 1);
  return EmitQuantize(node, y, node.input(scale), zero_point,
                      zero_point ? zero_point.dtype : fallback);
}

Translations QuantizeTranslations() {
  return {{"ConvInteger", TranslateIntegerProduct},
          {"DequantizeLinear", TranslateDequantizeLinear},
          {"DequantizePacked", TranslateDequantizePacked},
          {"DynamicQuantizeLinear", TranslateDynamicQuantizeLinear},
          {"MatMulInteger", TranslateIntegerProduct},
          {"QLinearConv", TranslateQLinearConv},
          {"QLinearMatMul", TranslateQLinearMatMul},
          {"QuantizeLinear", TranslateQuantizeLinear},
          {"com.microsoft::DequantizeLinear", TranslateDequantizeLinear},
          {"com.microsoft::QuantizeLinear", TranslateQuantizeLinear}};
}

}  // namespace doppio::onnx
