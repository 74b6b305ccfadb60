#include "doppio/runtime/op/specs.h"

namespace doppio {

std::string ToString(const InputSpec& input) {
  return fmt::format("'{}' {}", input.blob, TensorSpec(input));
}

int InputSpec::Axis(int64_t axis) const {
  Require(axis >= -shape.rank() && axis < shape.rank(), "{} has no axis {}", *this, axis);
  return shape.Axis(axis);
}

Tensor Specs::Read(int index) {
  internal::InferredInput& input = inputs_[index];
  if (input.values == nullptr) throw internal::ValuesUnknown();
  input.values_used = true;
  return input.values->To({});
}

Integers Specs::ReadIntegers(int index) {
  const DType dtype = input(index).dtype;
  Require(dtype == DType::kInt32 || dtype == DType::kInt64, "{} must be int32 or int64",
          input(index));
  const Tensor on_host = Read(index);
  return kIndices.Visit(dtype, [&]<class T>(T) {
    const std::span<const T> values = on_host.values<T>();
    return Integers(values.begin(), values.end());
  });
}

std::vector<float> Specs::ReadFloats(int index) {
  const Tensor on_host = Read(index);
  return {on_host.values<float>().begin(), on_host.values<float>().end()};
}

void Specs::SetOutput(int index, DType dtype, const Shape& shape) {
  SetOutput(index, dtype, shape, Quantization());
}

void Specs::SetOutput(int index, DType dtype, const Shape& shape, Quantization quantization) {
  if (index < output_count()) outputs_[index] = {{dtype, shape, quantization}, std::nullopt};
}

void Specs::SetOutput(int index, const Tensor& values) {
  if (index < output_count()) outputs_[index] = {values.spec(), values};
}

void Specs::SetLateOutput(int index, DType dtype) {
  if (index < output_count()) outputs_[index] = {{dtype, {0}}, std::nullopt, /*late=*/true};
}

void RequireSpec(const InputSpec& input, const TensorSpec& expected) {
  Require(expected == input, "{} should be {}", input, expected);
}

}  // namespace doppio
