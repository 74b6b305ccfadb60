// Internal: quantised tensors, whose type is kQUInt8 or kQInt32. They stay on the CPU.
#pragma once

#include "doppio/runtime/tensor/tensor.h"

namespace doppio {
class BlobProto;
class QTensorProto;
}  // namespace doppio

namespace doppio::internal {

// The BlobProto type of Caffe2's quantised blob.
inline constexpr std::string_view kInt8BlobType = "Int8TensorCPU";

// Throws unless the scale is a normal positive number, and `dtype` can hold the zero point.
Quantization CheckedQuantization(DType dtype, double scale, double zero_point);

// The spec of `integers`, which must be uint8 or int32, once it has this scale and zero point.
TensorSpec QuantizedSpec(const TensorSpec& integers, double scale, double zero_point);

inline constexpr TypeList<uint8_t, int32_t> kIntegerTypes;

// The reverse: uint8 or int32. Any other type stays as it is.
constexpr DType IntegerType(DType dtype) {
  if (!IsQuantized(dtype)) return dtype;
  return dtype == DType::kQUInt8 ? DType::kUInt8 : DType::kInt32;
}

// The tensor's own memory, as IntegerType.
inline Tensor BorrowedIntegers(const Tensor& tensor) {
  return Borrowed({IntegerType(tensor.dtype()), tensor.shape()}, tensor.data(), tensor.device());
}

// The float32 values that it stands for.
Tensor RealValues(const Tensor& quantized);

Tensor QuantizedFromProto(const QTensorProto& proto);
BlobProto QuantizedToBlob(const std::string& name, const Tensor& quantized);

}  // namespace doppio::internal
