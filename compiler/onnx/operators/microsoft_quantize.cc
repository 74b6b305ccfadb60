// The operators of ONNX Runtime's own domain that its quantiser writes. A product is done in
// integers. Each of the others is the float operator between DequantizeLinear and QuantizeLinear.
#include "doppio/compiler/onnx/narrow_types.h"
#include "doppio/compiler/onnx/operators/quantize.h"
#include "doppio/compiler/onnx/operators/softmax.h"
#include "doppio/compiler/onnx/operators/table.h"
#include "doppio/compiler/onnx/operators/window.h"

namespace doppio::onnx {
namespace {

Expression DequantizedInput(Node& node, size_t first) {
  const QuantizedValue x = QuantizedValue::Input(node, first);
  return {node,
          node.Emit("DequantizeLinear", {x.integers, x.scale, x.zero_point}, {}, DType::kFloat32)};
}

// The inputs are X's three, and then Y's scale and zero point.
Values QuantizedFunction(Node& node, std::string_view type, const Args& args = {}) {
  return {QuantizeResult(node, DequantizedInput(node, 0).Emit(type, args), 3, node.input(0).dtype)};
}

Values QLinearArithmetic(Node& node) {
  const std::string_view type = node.type().substr(std::string_view("QLinear").size());
  const Value y = node.Emit(type, {DequantizedInput(node, 0), DequantizedInput(node, 3)});
  return {QuantizeResult(node, y, 6, node.input(0).dtype)};
}

Values QLinearSigmoid(Node& node) { return QuantizedFunction(node, "Sigmoid"); }

Values QLinearLeakyRelu(Node& node) {
  return QuantizedFunction(node, "LeakyRelu", {{"alpha", node.Attribute<float>("alpha", 0.01F)}});
}

Values QLinearPool(Node& node) {
  const bool global = node.type() == "QLinearGlobalAveragePool";
  Args args = global ? Args{{"global_pooling", 1}} : AveragePoolingOf(node);
  if (node.Flag("channels_last")) args.push_back({"order", "NHWC"});
  return QuantizedFunction(node, "AveragePool", args);
}

// Before opset 13, the axes from `axis` on form one row together.
Values QLinearSoftmax(Node& node) {
  const auto axis = node.Attribute<int64_t>("axis", -1);
  if (node.Attribute<int64_t>("opset") < 13)
    return QuantizedFunction(node, "Softmax", {{"axis", axis}});
  return {
      QuantizeResult(node, SoftmaxAlong(DequantizedInput(node, 0), axis), 3, node.input(0).dtype)};
}

Values QLinearConcat(Node& node) {
  Values parts;
  for (size_t i = 2; i < node.inputs().size(); i += 3) parts.push_back(DequantizedInput(node, i));
  const Value y = node.Emit("Concat", parts, {{"axis", node.Attribute<int64_t>("axis")}});
  return {QuantizeResult(node, y, 0, node.input(2).dtype)};
}

Values QLinearWhere(Node& node) {
  const Value yes = DequantizedInput(node, 1);
  const Value no = DequantizedInput(node, 4);
  return {QuantizeResult(node, Expression::Input(node, 0).Select(yes, no), 7, node.input(1).dtype)};
}

Values QGemm(Node& node) {
  QuantizedValue a = QuantizedValue::Input(node, 0);
  QuantizedValue b = QuantizedValue::Input(node, 3);
  const Args swap = {{"axes", Integers{1, 0}}};
  if (node.Flag("transA")) a.integers = node.Emit("Transpose", {a.integers}, swap);
  if (node.Flag("transB")) b.integers = node.Emit("Transpose", {b.integers}, swap);
  Value sums = IntegerSums(node, "MatMulInteger", a, b);
  if (const Value bias = node.optional_input(6)) sums = node.Emit("Add", {sums, bias});
  if (const auto alpha = node.Attribute<float>("alpha", 1); alpha != 1)
    a.scale = Expression(node, a.scale) * alpha;
  const Value y = ScaledSums(node, sums, a.scale, b.scale);
  return {node.optional_input(7) ? QuantizeResult(node, y, 7, a.integers.dtype) : y};
}

Values WithFloatBias(Node& node, const Value& y, size_t bias) {
  return {node.optional_input(bias) ? node.Emit("Add", {y, node.input(bias)}) : y};
}

Value FloatProduct(Node& node, const QuantizedValue& a, const QuantizedValue& b) {
  return ScaledSums(node, IntegerSums(node, "MatMulInteger", a, b), a.scale, b.scale);
}

Values DynamicQuantizeMatMul(Node& node) {
  const Values a = FindTranslation("DynamicQuantizeLinear")(node);
  return WithFloatBias(node, FloatProduct(node, {a[0], a[1], a[2]}, QuantizedValue::Input(node, 1)),
                       4);
}

Values MatMulIntegerToFloat(Node& node) {
  const QuantizedValue a = {node.input(0), node.input(2), node.optional_input(4)};
  const QuantizedValue b = {node.input(1), node.input(3), node.optional_input(5)};
  return WithFloatBias(node, FloatProduct(node, a, b), 6);
}

// A constant input as one byte for each code. Its rows are padded to `row_bytes`.
Value UnpackedInput(Node& node, size_t input, Shape::Matrix codes, int64_t row_bytes, int bits) {
  const Tensor* packed = node.constant(node.input(input));
  const int64_t bytes = Shape{codes.rows, row_bytes}.elements();
  Require(
      packed != nullptr && packed->dtype() == DType::kUInt8 && packed->shape().elements() == bytes,
      "input {} must be a constant of {} uint8", input, bytes);
  return node.Constant(UnpackCodes(packed->values<uint8_t>(), codes, bits));
}

// B is [N, K], in blocks along K. It is dequantised once, and the product is in float32.
Values MatMulNBits(Node& node) {
  node.IgnoreAttribute("accuracy_level");  // The least that it may have.
  Require(!node.Flag("weight_prepacked"), "weights that are packed for a GPU are not supported");
  Require(!node.optional_input(4), "the input g_idx is not supported");
  const auto n = node.Attribute<int64_t>("N");
  const auto k = node.Attribute<int64_t>("K");
  const auto block = node.Attribute<int64_t>("block_size");
  const auto width = node.Attribute<int64_t>("bits", 4);
  Require(width == 2 || width == 4 || width == 8, "bits is {}, but must be 2, 4 or 8", width);
  Require(n > 0 && k > 0 && block > 0 && block % 16 == 0,
          "N, K and block_size must be positive, and block_size a multiple of 16");
  const auto bits = static_cast<int>(width);
  const int64_t blocks = (k - 1) / block + 1;
  const int64_t row_bytes = Shape{blocks, PackedBytes(block, bits)}.elements();
  const Value codes = UnpackedInput(node, 1, {n, k}, row_bytes, bits);
  const Value scales = node.Emit("Reshape", {node.input(2)}, {{"shape", Integers{n, blocks}}});
  const Value zero_points =
      node.optional_input(3) ? UnpackedInput(node, 3, {n, blocks}, PackedBytes(blocks, bits), bits)
                             : node.Constant(Tensor::Of(
                                   {n, blocks}, std::vector<uint8_t>(n * blocks, 1 << (bits - 1))));
  const Value weights = node.Emit("DequantizeLinear", {codes, scales, zero_points},
                                  {{"axis", 1}, {"block_size", block}}, scales.dtype);
  return {node.Emit("FC", {node.input(0), weights, node.optional_input(5)}, {{"axis", -1}})};
}

}  // namespace

Translations MicrosoftQuantizeTranslations() {
  return {{"com.microsoft::DynamicQuantizeMatMul", DynamicQuantizeMatMul},
          {"com.microsoft::MatMulIntegerToFloat", MatMulIntegerToFloat},
          {"com.microsoft::MatMulNBits", MatMulNBits},
          {"com.microsoft::QGemm", QGemm},
          {"com.microsoft::QLinearAdd", QLinearArithmetic},
          {"com.microsoft::QLinearAveragePool", QLinearPool},
          {"com.microsoft::QLinearConcat", QLinearConcat},
          {"com.microsoft::QLinearGlobalAveragePool", QLinearPool},
          {"com.microsoft::QLinearLeakyRelu", QLinearLeakyRelu},
          {"com.microsoft::QLinearMul", QLinearArithmetic},
          {"com.microsoft::QLinearSigmoid", QLinearSigmoid},
          {"com.microsoft::QLinearSoftmax", QLinearSoftmax},
          {"com.microsoft::QLinearWhere", QLinearWhere}};
}

}  // namespace doppio::onnx
