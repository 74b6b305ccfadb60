// Arithmetic, comparisons, logic and casts.
#include <cmath>

#include "doppio/compiler/onnx/operators/expression.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

constexpr float kNoBound = std::numeric_limits<float>::infinity();

Values CombineInputs(Node& node, std::string_view type, const Args& args = {}) {
  return {Expression::Input(node, 0).Combine(type, node.input(1), args)};
}

Values CompareInputs(Node& node, std::string_view type) {
  return {Expression::Input(node, 0).Compare(type, node.input(1))};
}

Values CombineByName(Node& node) { return CombineInputs(node, node.type()); }

Expression FoldInputs(Node& node, std::string_view type) {
  Expression result = Expression::Input(node, 0);
  for (size_t i = 1; i < node.inputs().size(); ++i) result = result.Combine(type, node.input(i));
  return result;
}

Values MeanOfInputs(Node& node) {
  const Expression sum = FoldInputs(node, "Add");
  Require(sum.is_float(), "it takes floats, not {}", sum.dtype);
  return {sum / static_cast<double>(node.inputs().size())};
}

// The exponent may have another type than the base. The result has the base's.
Values TranslatePow(Node& node) {
  const Expression base = Expression::Input(node, 0);
  const Expression exponent = Expression::Input(node, 1);
  const std::optional<double> number = node.ConstantNumber(exponent);
  if (base.is_float32() && number && static_cast<float>(*number) == *number) {
    const Expression power = base.Emit("Pow", {{"exponent", static_cast<float>(*number)}});
    const int rank = node.constant(exponent)->shape().rank();
    if (rank == 0) return {power};
    return {node.Emit("Expand", {power, node.List(Integers(rank, 1))})};
  }
  if (Stored(base.dtype) == Stored(exponent.dtype)) return {base.Combine("Pow", exponent)};
  const DType wide = base.is_float() || exponent.is_float() ? DType::kFloat64 : DType::kInt64;
  return {base.Cast(wide).Combine("Pow", exponent.Cast(wide)).Cast(base.dtype)};
}

// Before opset 11 the bounds are attributes, with the same defaults as ours.
Values TranslateClip(Node& node) {
  Expression x = Expression::Input(node, 0);
  Value low = node.optional_input(1);
  Value high = node.optional_input(2);
  if (node.opset() < 11) {
    Require(x.is_float(), "it takes floats, not {}", x.dtype);
    low = x.Number(node.Attribute<float>("min", std::numeric_limits<float>::lowest()));
    high = x.Number(node.Attribute<float>("max", std::numeric_limits<float>::max()));
  }
  if (x.is_float32()) {
    const std::optional<double> min = low ? node.ConstantNumber(low) : -kNoBound;
    const std::optional<double> max = high ? node.ConstantNumber(high) : kNoBound;
    if (min && max && !std::isnan(*min) && !std::isnan(*max)) {
      return {
          x.Emit("Clip", {{"min", static_cast<float>(*min)}, {"max", static_cast<float>(*max)}})};
    }
  }
  if (low) x = x.AtLeast(low);
  return {high ? x.AtMost(high) : x};
}

Values TranslateSign(Node& node) {
  const Expression x = Expression::Input(node, 0);
  return {x.Widened().Emit("Sign").Cast(x.dtype)};
}

Values TranslateBitwiseNot(Node& node) {
  const Expression x = Expression::Input(node, 0);
  return {x.Widened().Combine("BitwiseXor", -1).Cast(x.dtype)};
}

Values TranslateIsInf(Node& node) {
  const Expression x = Expression::Input(node, 0);
  Require(x.is_float(), "it takes floats, not {}", x.dtype);
  const bool negative = node.Flag("detect_negative", true);
  const bool positive = node.Flag("detect_positive", true);
  if (negative && positive) return {x.Abs().Equals(kNoBound)};
  if (!negative && !positive) return {x > kNoBound};
  return {x.Equals(positive ? kNoBound : -kNoBound)};
}

Values CastInput(Node& node, DType to) {
  // These concern only floats of 8 bits, which tensors cannot have.
  node.IgnoreAttribute("saturate");
  node.IgnoreAttribute("round_mode");
  const Value x = node.input(0);
  Require(to != DType::kString || x.dtype == to, "numbers cannot be cast to strings");
  return {node.Cast(x, to)};
}

// 16-bit floats are held in float32, so they are narrowed for the moment.
Values TranslateBitCast(Node& node) {
  Value x = node.input(0);
  const DType to = ElementType(node.Attribute<int64_t>("to"));
  Require(SizeOf(to) == SizeOf(x.dtype), "{} and {} differ in size", x.dtype, to);
  if (to == DType::kBool) return {node.Cast(x, to)};
  const auto convert = [&](std::string_view type, DType dtype, DType declared) {
    x = node.Emit(type, {x}, {{"to", static_cast<int64_t>(dtype)}}, declared);
  };
  if (x.dtype != Stored(x.dtype)) convert("Cast", x.dtype, x.dtype);
  convert("BitCast", to, to);
  if (to != Stored(to)) convert("Cast", Stored(to), to);
  return {x};
}

}  // namespace

Translations ElementwiseTranslations() {
  return {
      {"Add", CombineByName},
      {"Sub", CombineByName},
      {"Mul", CombineByName},
      {"Div", CombineByName},
      {"Pow", TranslatePow},
      {"Mod",
       [](Node& node) {
         return CombineInputs(node, "Remainder", {{"fmod", node.Flag("fmod")}});
       }},
      {"Neg", [](Node& node) -> Values { return {-Expression::Input(node, 0)}; }},
      {"Abs", [](Node& node) -> Values { return {Expression::Input(node, 0).Abs()}; }},
      {"Sign", TranslateSign},
      {"Sum", [](Node& node) -> Values { return {FoldInputs(node, "Add")}; }},
      {"Max", [](Node& node) -> Values { return {FoldInputs(node, "Maximum")}; }},
      {"Min", [](Node& node) -> Values { return {FoldInputs(node, "Minimum")}; }},
      {"Mean", MeanOfInputs},
      {"Clip", TranslateClip},

      {"Equal", [](Node& node) { return CompareInputs(node, "EQ"); }},
      {"Less", [](Node& node) { return CompareInputs(node, "LT"); }},
      {"LessOrEqual", [](Node& node) { return CompareInputs(node, "LE"); }},
      {"Greater", [](Node& node) { return CompareInputs(node, "GT"); }},
      {"GreaterOrEqual", [](Node& node) { return CompareInputs(node, "GE"); }},
      {"IsInf", TranslateIsInf},
      {"IsNaN",
       [](Node& node) -> Values {
         return {node.Emit("IsNaN", {node.input(0)}, {{"as_bool", 1}}, DType::kBool)};
       }},
      {"Where",
       [](Node& node) -> Values {
         return {Expression::Input(node, 0).Select(node.input(1), node.input(2))};
       }},

      {"And", CombineByName},
      {"Or", CombineByName},
      {"Xor", CombineByName},
      {"Not", [](Node& node) -> Values { return {node.Emit("Not", {node.input(0)})}; }},
      {"BitwiseAnd", CombineByName},
      {"BitwiseOr", CombineByName},
      {"BitwiseXor", CombineByName},
      {"BitwiseNot", TranslateBitwiseNot},
      {"BitShift",
       [](Node& node) {
         const auto direction = node.Attribute<std::string>("direction");
         return CombineInputs(node, "BitShift", {{"direction", direction}});
       }},

      {"Cast",
       [](Node& node) { return CastInput(node, ElementType(node.Attribute<int64_t>("to"))); }},
      {"CastLike", [](Node& node) { return CastInput(node, node.input(1).dtype); }},
      {"BitCast", TranslateBitCast},
  };
}

}  // namespace doppio::onnx
