// Internal: lets a translation write element-wise arithmetic as formulas. Each step emits one
// operator, which broadcasts by NumPy's rule:
//
//   const Expression x = Expression::Input(node, 0);
//   return {x / (x.Apply("Abs") + 1)};
//
// Integers of 8 and 16 bits are widened to int32 for a step, and its result is cast back.
#pragma once

#include "doppio/compiler/onnx/node.h"

namespace doppio::onnx {

class Expression : public Value {
 public:
  // Another value, or a number that is given this one's type.
  struct Operand {
    Operand(Value value) : value(std::move(value)) {}
    Operand(double number) : number(number) {}

    Value value;
    double number = 0;
  };

  Expression(Node& node, Value value) : Value(std::move(value)), node_(&node) {}
  static Expression Input(Node& node, size_t index) { return {node, node.input(index)}; }

  // Also of 16-bit floats, which are held as float32.
  bool is_float32() const { return Stored(dtype) == DType::kFloat32; }
  bool is_float() const { return is_float32() || dtype == DType::kFloat64; }
  // The lowest and the highest finite number that its blob can hold, as constants.
  Expression Lowest() const;
  Expression Highest() const;
  // A constant of this type.
  Expression Number(double number) const { return {*node_, node_->Scalar(number, dtype)}; }

  Expression Cast(DType to) const { return {*node_, node_->Cast(*this, to)}; }
  // As int32, if it is a narrower integer.
  Expression Widened() const;

  // These emit an operator whose first input is this.
  Expression Emit(std::string_view type, const Args& args = {},
                  std::optional<DType> output = {}) const;
  Expression Combine(std::string_view type, const Operand& other, const Args& args = {}) const;
  Expression Compare(std::string_view type, const Operand& other) const;
  Expression ShapedLike(const Value& other) const;
  // Over all axes if none are given.
  Expression Reduce(std::string_view type, const Integers& axes, bool keepdims = true) const;
  // A function of floats that MathFunction has, such as "Exp". A faster operator is preferred.
  Expression Apply(std::string_view function) const;
  // This is the condition. At least one choice must be a value.
  Expression Select(const Operand& yes, const Operand& no) const;
  // The number of elements, as a scalar of int64.
  Expression Count() const;
  // A tensor of this shape.
  Expression Ones(DType of) const;

  Expression operator-() const { return Widened().Emit("Negative").Cast(dtype); }
  Expression operator+(const Operand& other) const { return Combine("Add", other); }
  Expression operator-(const Operand& other) const { return Combine("Sub", other); }
  Expression operator*(const Operand& other) const { return Combine("Mul", other); }
  Expression operator/(const Operand& other) const { return Combine("Div", other); }
  Expression operator<(const Operand& other) const { return Compare("LT", other); }
  Expression operator>(const Operand& other) const { return Compare("GT", other); }
  Expression Equals(const Operand& other) const { return Compare("EQ", other); }
  Expression AtLeast(const Operand& low) const { return Combine("Maximum", low); }
  Expression AtMost(const Operand& high) const { return Combine("Minimum", high); }
  Expression Abs() const {
    if (dtype == DType::kUInt8 || dtype == DType::kUInt16) return *this;
    return is_float() ? Apply("Abs") : AtLeast(-*this);
  }

 private:
  // Throws unless it has this type.
  Expression Resolve(const Operand& operand) const;

  Node* node_;
};

}  // namespace doppio::onnx
