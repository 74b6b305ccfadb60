#include "doppio/runtime/tensor/dtype.h"

namespace doppio {

std::string_view ToString(DType dtype) {
  switch (dtype) {  // clang-format off
    case DType::kFloat16: return "float16";
    case DType::kBFloat16: return "bfloat16";
    case DType::kFloat32: return "float32";
    case DType::kFloat64: return "float64";
    case DType::kInt8: return "int8";
    case DType::kInt16: return "int16";
    case DType::kInt32: return "int32";
    case DType::kInt64: return "int64";
    case DType::kUInt8: return "uint8";
    case DType::kUInt16: return "uint16";
    case DType::kQUInt8: return "quint8";
    case DType::kQInt32: return "qint32";
    case DType::kBool: return "bool";
    case DType::kString: return "string";
    case DType::kObject: return "object";
    case DType::kUndefined: break;
  }  // clang-format on
  return "undefined";
}

size_t SizeOf(DType dtype) {
  if (dtype == DType::kUndefined || dtype == DType::kObject) return 0;
  const auto size = [](const auto& element) { return sizeof(element); };
  return IsQuantized(dtype) ? kQuantized.Visit(dtype, size) : kAnyType.Visit(dtype, size);
}

DType internal::DTypeFromNumber(int64_t number) {
  constexpr int64_t kByte = 3;  // Caffe2's older name for uint8.
  if (number == kByte) return DType::kUInt8;
  Require(number > 0 && number < 32 && (kAnyType.kMask >> number & 1) != 0,
          "{} is not the number of an element type", number);
  return static_cast<DType>(number);
}

}  // namespace doppio
