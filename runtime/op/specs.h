// What an operator's Infer works on: the specs of its inputs come in, those of its outputs go out.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "doppio/runtime/op/schema.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio {

struct InputSpec : TensorSpec {
  std::string_view blob;
  // False for an optional input that the net leaves out.
  bool present = false;

  // Those of Shape, with errors that name the blob.
  int Axis(int64_t axis) const;
  Shape::Matrix AsMatrix(int64_t axis) const { return shape.AsMatrix(Axis(axis)); }
};

// "'data' float32[2, 3]"
std::string ToString(const InputSpec& input);

namespace internal {

struct InferredInput {
  InputSpec spec;
  const Tensor* values = nullptr;  // Null where shapes are inferred without running.
  bool values_used = false;
};

struct InferredOutput {
  TensorSpec spec;
  std::optional<Tensor> values;
  bool late = false;  // Only the type is known.
};

// Infer asked for values that only a run would give.
struct ValuesUnknown {};

}  // namespace internal

class Specs {
 public:
  Specs(std::span<internal::InferredInput> inputs, std::span<internal::InferredOutput> outputs)
      : inputs_(inputs), outputs_(outputs) {}

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }

  InputSpec input(int index) const {
    return index < input_count() ? inputs_[index].spec : InputSpec();
  }

  // const auto [x, w, b] = io.inputs<3>();
  template <int kCount>
  std::array<InputSpec, kCount> inputs() const {
    std::array<InputSpec, kCount> specs;
    for (int i = 0; i < kCount; ++i) specs[i] = input(i);
    return specs;
  }

  // The values of an int32 or int64 input that decide a shape. Infer runs again when they change.
  Integers ReadIntegers(int index);
  // The same for float32.
  std::vector<float> ReadFloats(int index);

  // Does nothing for an optional output that the net leaves out.
  void SetOutput(int index, DType dtype, const Shape& shape);
  void SetOutput(int index, DType dtype, const Shape& shape, Quantization quantization);

  // For an output whose values follow from shapes alone: lets shape inference see through it.
  // The kernel still has to write them.
  void SetOutput(int index, const Tensor& values);

  // For an output whose shape only computing it can tell. The kernel sizes it through
  // Buffers::late, and shape inference stops at it.
  void SetLateOutput(int index, DType dtype);

 private:
  Tensor Read(int index);

  std::span<internal::InferredInput> inputs_;
  std::span<internal::InferredOutput> outputs_;
};

// Throws unless `input` has this type and shape.
void RequireSpec(const InputSpec& input, const TensorSpec& expected);

}  // namespace doppio

template <>
struct fmt::formatter<doppio::InputSpec> : doppio::internal::ToStringFormatter {};
