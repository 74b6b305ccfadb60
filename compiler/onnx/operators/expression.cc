#include "doppio/compiler/onnx/operators/expression.h"

namespace doppio::onnx {
namespace {

Tensor LimitOfType(DType dtype, bool highest) {
  return kStoredNumbers.Visit(Stored(dtype), [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    return Tensor::Of<T>({}, {highest ? Limits::max() : Limits::lowest()});
  });
}

}  // namespace

Expression Expression::Lowest() const {
  return {*node_, {node_->Constant(LimitOfType(dtype, /*highest=*/false)).name, dtype}};
}

Expression Expression::Highest() const {
  return {*node_, {node_->Constant(LimitOfType(dtype, /*highest=*/true)).name, dtype}};
}

Expression Expression::Widened() const {
  const bool narrow = !is_float() && dtype != DType::kBool && SizeOf(dtype) < sizeof(int32_t);
  return narrow ? Cast(DType::kInt32) : *this;
}

Expression Expression::Resolve(const Operand& operand) const {
  if (!operand.value) return Number(operand.number);
  Require(Stored(operand.value.dtype) == Stored(dtype), "it cannot combine {} with {}", dtype,
          operand.value.dtype);
  return {*node_, operand.value};
}

Expression Expression::Emit(std::string_view type, const Args& args,
                            std::optional<DType> output) const {
  return {*node_, node_->Emit(type, {*this}, args, output)};
}

Expression Expression::Combine(std::string_view type, const Operand& other,
                               const Args& args) const {
  const Value wide = node_->Emit(type, {Widened(), Resolve(other).Widened()}, args);
  return {*node_, node_->Cast(wide, dtype)};
}

Expression Expression::Compare(std::string_view type, const Operand& other) const {
  return {*node_, node_->Emit(type, {Widened(), Resolve(other).Widened()}, {}, DType::kBool)};
}

Expression Expression::ShapedLike(const Value& other) const {
  return {*node_, node_->Emit("ResizeLike", {*this, other})};
}

Expression Expression::Reduce(std::string_view type, const Integers& axes, bool keepdims) const {
  return Emit(type, {{"axes", axes}, {"keepdims", keepdims}});
}

Expression Expression::Apply(std::string_view function) const {
  constexpr auto kVectorized = std::to_array<std::string_view>(
      {"Abs", "Acos", "Asin", "Atan", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Floor", "Log", "Log1p",
       "Round", "Sin", "Sinh", "Sqrt", "Tan", "Tanh"});
  if (is_float32() && std::ranges::count(kVectorized, function) > 0) return Emit(function);
  return Emit("MathFunction", {{"function", std::string(function)}});
}

Expression Expression::Select(const Operand& yes, const Operand& no) const {
  const Expression typed(*node_, yes.value ? yes.value : no.value);
  return {*node_, node_->Emit("Where", {*this, typed.Resolve(yes), typed.Resolve(no)},
                              {{"broadcast", 1}}, typed.dtype)};
}

Expression Expression::Count() const { return Emit("Size", {}, DType::kInt64); }

Expression Expression::Ones(DType of) const {
  const Args args = {{"value", 1}, {"dtype", static_cast<int64_t>(Stored(of))}};
  return Emit("ConstantFill", args, of);
}

}  // namespace doppio::onnx
