// Internal: ONNX's floats of under 16 bits and integers of under 8, which no tensor can have.
//
// A constant of such a *narrow* type is widened when it is read, to float32, int8 or uint8. Its
// Value remembers the type, and only the operators that mean the same for the wider one may take
// it.
#pragma once

#include "doppio/compiler/onnx/node.h"

namespace doppio::onnx {

struct NarrowType {
  int64_t number;  // ONNX's.
  std::string_view name;
  int bits;
  DType widened;
  float (*decode)(int code);

  bool is_integer() const { return widened != DType::kFloat32; }
  // The range of an integer.
  int lowest() const { return widened == DType::kInt8 ? -(1 << (bits - 1)) : 0; }
  int highest() const { return lowest() + (1 << bits) - 1; }
};

// Null for any other type.
const NarrowType* FindNarrowType(int64_t number);

// The bytes that `count` codes of `bits` take.
int64_t PackedBytes(int64_t count, int bits);

// Gives each code a uint8 of its own. `packed` must be `shape.rows` rows of equal length, each with
// at least `shape.columns` codes, from the low bits of a byte up. `bits` is 2, 4 or 8.
Tensor UnpackCodes(std::span<const uint8_t> packed, Shape::Matrix shape, int bits);

// `packed` must have the PackedBytes of the shape's elements.
Tensor Widen(const NarrowType& type, std::span<const uint8_t> packed, const Shape& shape);

// Throws if an operator of this name cannot take these inputs. Returns the narrow type of its
// outputs if it only moves the elements of a narrow input, and otherwise null.
const NarrowType* CheckNarrowInputs(std::string_view name, const Values& inputs);

// For the outputs of graphs.
void RequireNotNarrow(const Value& value);

}  // namespace doppio::onnx
