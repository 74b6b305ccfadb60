// Functions of one number: activations, those of the math library, and window functions. Most are
// one operator for float32, and a formula for float64.
#include <numbers>

#include "doppio/compiler/onnx/operators/expression.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

// A function of the first input, which has floats.
template <Expression kFunction(Node&, const Expression&)>
Values OfFloats(Node& node) {
  const Expression x = Expression::Input(node, 0);
  Require(x.is_float(), "it takes floats, not {}", x.dtype);
  return {kFunction(node, x)};
}

// The same, times the second input.
template <Expression kFunction(Node&, const Expression&)>
Values GatedBy(Node& node) {
  return {Expression(node, OfFloats<kFunction>(node)[0]) * node.input(1)};
}

Expression LibraryFunctionOf(Node& node, const Expression& x) { return x.Apply(node.type()); }

Expression ReciprocalOf(Node&, const Expression& x) {
  return x.is_float32() ? x.Emit("Reciprocal") : x.Number(1) / x;
}

Expression SigmoidOf(Node& node, const Expression& x) {
  return x.is_float32() ? x.Emit("Sigmoid") : ReciprocalOf(node, (-x).Apply("Exp") + 1);
}

Expression SwishOf(Node& node, const Expression& x) {
  const auto alpha = node.Attribute<float>("alpha", 1);
  return x.is_float32() && alpha == 1 ? x.Emit("Swish") : x * SigmoidOf(node, x * alpha);
}

Expression GeluOf(Node& node, const Expression& x) {
  const auto approximate = node.Attribute<std::string>("approximate", "none");
  Require(approximate == "none" || approximate == "tanh",
          "the attribute approximate must be none or tanh");
  const bool by_tanh = approximate == "tanh";
  if (x.is_float32()) return x.Emit("Gelu", {{"fast_gelu", by_tanh}});
  if (!by_tanh) return x * (x / -std::numbers::sqrt2).Apply("Erfc") / 2;
  // (1 + tanh(u)) / 2 is the sigmoid of 2u.
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * SigmoidOf(node, x * (x * x * 0.044715 + 1) * kSlope);
}

Expression SoftplusOf(Node&, const Expression& x) {
  if (x.is_float32()) return x.Emit("Softplus");
  return (-x.Abs()).Apply("Exp").Apply("Log1p") + x.AtLeast(0);
}

Expression MishOf(Node&, const Expression& x) { return x.Emit("Mish"); }

Expression SoftsignOf(Node&, const Expression& x) {
  return x.is_float32() ? x.Emit("Softsign") : x / (x.Abs() + 1);
}

Expression HardSigmoidOf(Node& node, const Expression& x) {
  const auto alpha = node.Attribute<float>("alpha", 0.2F);
  const auto beta = node.Attribute<float>("beta", 0.5F);
  if (x.is_float32()) return x.Emit("HardSigmoid", {{"alpha", alpha}, {"beta", beta}});
  return (x * alpha + beta).AtLeast(0).AtMost(1);
}

Expression HardSwishOf(Node&, const Expression& x) {
  return x.is_float32() ? x.Emit("HardSwish") : x * ((x + 3) / 6).AtLeast(0).AtMost(1);
}

Expression EluWith(const Expression& x, float alpha) {
  if (x.is_float32()) return x.Emit("Elu", {{"alpha", alpha}});
  return (x < 0).Select(x.Apply("Expm1") * alpha, x);
}

Expression EluOf(Node& node, const Expression& x) {
  return EluWith(x, node.Attribute<float>("alpha", 1));
}

Expression SeluOf(Node& node, const Expression& x) {
  const auto alpha = node.Attribute<float>("alpha", 1.67326324F);
  const auto gamma = node.Attribute<float>("gamma", 1.05070099F);
  if (x.is_float32()) return x.Emit("Selu", {{"alpha", alpha}, {"scale", gamma}});
  return EluWith(x, alpha) * gamma;
}

Expression CeluOf(Node& node, const Expression& x) {
  const auto alpha = node.Attribute<float>("alpha", 1);
  if (alpha == 1) return EluWith(x, 1);
  const Expression scaled = x / alpha;
  return (x < 0).Select((alpha > 0 ? EluWith(scaled, 1) : scaled.Apply("Expm1")) * alpha, x);
}

Expression LeakyReluOf(Node& node, const Expression& x) {
  const auto alpha = node.Attribute<float>("alpha", 0.01F);
  return x.is_float32() ? x.Emit("LeakyRelu", {{"alpha", alpha}}) : (x < 0).Select(x * alpha, x);
}

Expression ThresholdedReluOf(Node& node, const Expression& x) {
  const auto alpha = node.Attribute<float>("alpha", 1);
  return x.is_float32() ? x.Emit("ThresholdedRelu", {{"alpha", alpha}}) : (x > alpha).Select(x, 0);
}

Values TranslateRelu(Node& node) {
  const Expression x = Expression::Input(node, 0);
  return {x.is_float32() ? x.Emit("Relu") : x.AtLeast(0)};
}

Values TranslatePRelu(Node& node) {
  const Expression x = Expression::Input(node, 0);
  const Value slope = node.input(1);
  if (x.is_float32()) return {x.Combine("PRelu", slope, {{"broadcast", 1}})};
  return {(x < 0).Select(x * slope, x)};
}

// Its attributes are floats, even where X has integers.
Values TranslateShrink(Node& node) {
  const Expression given = Expression::Input(node, 0);
  const Expression x = given.is_float() ? given : given.Cast(DType::kFloat64);
  const auto bias = node.Attribute<float>("bias", 0);
  const auto limit = node.Attribute<float>("lambd", 0.5F);
  const Expression above = (x > limit).Select(x - bias, 0);
  return {(x < -limit).Select(x + bias, above).Cast(given.dtype)};
}

Values TranslateDropout(Node& node) {
  node.IgnoreAttribute("ratio");
  node.IgnoreAttribute("seed");
  const Expression x = Expression::Input(node, 0);
  const Value training = node.optional_input(2);
  Require(!training || node.ConstantNumber(training) == 0 ||
              node.ConstantNumber(node.optional_input(1)) == 0,
          "it would draw random numbers: training_mode must be the constant false");
  if (!node.has_output(1)) return {x};
  return {x, x.Ones(node.opset() < 10 ? x.dtype : DType::kBool)};
}

// a[0] - a[1] cos(t) + a[2] cos(2 t), as t goes around the circle once.
Values CosineWindow(Node& node, const std::array<double, 3>& a) {
  constexpr DType kExact = DType::kFloat64;
  const DType dtype = ElementType(node.Attribute<int64_t>("output_datatype", 1));
  const Expression size = Expression::Input(node, 0).Emit("Reshape", {{"shape", Integers{1}}});
  const Args fill = {{"input_as_shape", 1}, {"value", 1}, {"dtype", static_cast<int64_t>(kExact)}};
  const Expression ones = size.Emit("ConstantFill", fill, kExact);
  const Expression period = size.Cast(kExact) - (node.Flag("periodic", true) ? 0 : 1);
  const Expression t = ones.Emit("CumSum", {{"exclusive", 1}}) * (2 * std::numbers::pi) / period;
  const Expression window = t.Apply("Cos") * -a[1] + a[0];
  return {(a[2] == 0 ? window : window + (t * 2).Apply("Cos") * a[2]).Cast(dtype)};
}

Values TranslateHammingWindow(Node& node) {
  if (node.opset() < 29) return CosineWindow(node, {25.0 / 46, 21.0 / 46});
  return CosineWindow(
      node, {node.Attribute<float>("alpha", 0.54F), node.Attribute<float>("beta", 0.46F)});
}

Values TranslateHannWindow(Node& node) { return CosineWindow(node, {0.5, 0.5}); }
Values TranslateBlackmanWindow(Node& node) { return CosineWindow(node, {0.42, 0.5, 0.08}); }

}  // namespace

Translations ActivationTranslations() {
  Translations translations = {
      {"Celu", OfFloats<CeluOf>},
      {"Dropout", TranslateDropout},
      {"Elu", OfFloats<EluOf>},
      {"GeGLU", GatedBy<GeluOf>},
      {"Gelu", OfFloats<GeluOf>},
      {"HardSigmoid", OfFloats<HardSigmoidOf>},
      {"HardSwish", OfFloats<HardSwishOf>},
      {"LeakyRelu", OfFloats<LeakyReluOf>},
      {"Mish", OfFloats<MishOf>},
      {"PRelu", TranslatePRelu},
      {"Reciprocal", OfFloats<ReciprocalOf>},
      {"Relu", TranslateRelu},
      {"Selu", OfFloats<SeluOf>},
      {"Shrink", TranslateShrink},
      {"Sigmoid", OfFloats<SigmoidOf>},
      {"Softplus", OfFloats<SoftplusOf>},
      {"Softsign", OfFloats<SoftsignOf>},
      {"SwiGLU", GatedBy<SwishOf>},
      {"Swish", OfFloats<SwishOf>},
      {"ThresholdedRelu", OfFloats<ThresholdedReluOf>},
      {"BlackmanWindow", TranslateBlackmanWindow},
      {"HammingWindow", TranslateHammingWindow},
      {"HannWindow", TranslateHannWindow},
  };
  for (const char* name :
       {"Acos",  "Acosh", "Asin", "Asinh", "Atan",  "Atanh", "Ceil", "Cos",  "Cosh", "Erf", "Exp",
        "Expm1", "Floor", "Log",  "Log1p", "Round", "Sin",   "Sinh", "Sqrt", "Tan",  "Tanh"})
    translations[name] = OfFloats<LibraryFunctionOf>;
  return translations;
}

}  // namespace doppio::onnx
