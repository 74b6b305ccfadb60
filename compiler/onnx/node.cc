#include "doppio/compiler/onnx/node.h"

namespace doppio::onnx {

Value Node::input(size_t index) const {
  Value value = optional_input(index);
  Require(static_cast<bool>(value), "input {} is missing", index);
  return value;
}

Value Node::optional_input(size_t index) const {
  return index < inputs().size() ? inputs()[index] : Value();
}

std::optional<Integers> Node::ConstantIntegers(const Value& value) const {
  const Tensor* tensor = constant(value);
  if (tensor == nullptr) return std::nullopt;
  return kIndices.Visit(tensor->dtype(), [&]<class T>(T) {
    return Integers(tensor->values<T>().begin(), tensor->values<T>().end());
  });
}

std::optional<double> Node::ConstantNumber(const Value& value) const {
  const Tensor* tensor = constant(value);
  if (tensor == nullptr || tensor->shape().elements() != 1) return std::nullopt;
  return kStoredNumbers.Visit(
      tensor->dtype(), [&]<class T>(T) { return static_cast<double>(tensor->values<T>()[0]); });
}

Value Node::Emit(std::string_view type, Values inputs, const Args& args,
                 std::optional<DType> output) {
  Require(output || !inputs.empty(), "input 0 is missing");
  const DType dtype = output ? *output : inputs[0].dtype;
  return EmitMany(type, std::move(inputs), args, {dtype})[0];
}

Value Node::Scalar(double number, DType dtype) {
  Tensor tensor = kStoredNumbers.Visit(
      Stored(dtype), [&]<class T>(T) { return Tensor::Of<T>({}, {static_cast<T>(number)}); });
  return {Constant(std::move(tensor)).name, dtype};
}

Value Node::List(const Integers& integers) {
  return Constant(Tensor::Of({std::ssize(integers)}, integers));
}

Value Node::Cast(const Value& value, DType dtype) {
  if (dtype == value.dtype || dtype == Stored(value.dtype)) return {value.name, dtype};
  const auto cast = [&](const Value& from, DType to) {
    return Emit("Cast", {from}, {{"to", static_cast<int64_t>(to)}}, dtype);
  };
  const Value result = cast(value, dtype);
  return dtype == Stored(dtype) ? result : cast(result, Stored(dtype));
}

}  // namespace doppio::onnx
