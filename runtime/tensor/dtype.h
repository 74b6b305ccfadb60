// The element types of tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "doppio/base/error.h"
#include "doppio/runtime/tensor/half.h"
#include "doppio/runtime/tensor/quantization.h"

namespace doppio {

// The numbers are those of TensorProto.DataType, and so of the `dtype` argument of fills.
enum class DType : uint8_t {
  kUndefined = 0,
  kFloat32 = 1,
  kInt32 = 2,
  kString = 4,
  kBool = 5,
  kUInt8 = 6,
  kInt8 = 7,
  kUInt16 = 8,
  kInt16 = 9,
  kInt64 = 10,
  kFloat16 = 12,
  kFloat64 = 13,
  kBFloat16 = 16,
  // These are not among those: see quantization.h and object.h.
  kQUInt8 = 29,
  kQInt32 = 30,
  kObject = 31,
};

// "float32", "int64", ...: NumPy's names.
std::string_view ToString(DType dtype);

size_t SizeOf(DType dtype);

// The DType whose elements are `T`, or kUndefined.
template <class T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float>         ? DType::kFloat32
                                  : std::is_same_v<T, double>      ? DType::kFloat64
                                  : std::is_same_v<T, Float16>     ? DType::kFloat16
                                  : std::is_same_v<T, BFloat16>    ? DType::kBFloat16
                                  : std::is_same_v<T, int8_t>      ? DType::kInt8
                                  : std::is_same_v<T, int16_t>     ? DType::kInt16
                                  : std::is_same_v<T, int32_t>     ? DType::kInt32
                                  : std::is_same_v<T, int64_t>     ? DType::kInt64
                                  : std::is_same_v<T, uint8_t>     ? DType::kUInt8
                                  : std::is_same_v<T, uint16_t>    ? DType::kUInt16
                                  : std::is_same_v<T, QUInt8>      ? DType::kQUInt8
                                  : std::is_same_v<T, QInt32>      ? DType::kQInt32
                                  : std::is_same_v<T, bool>        ? DType::kBool
                                  : std::is_same_v<T, std::string> ? DType::kString
                                                                   : DType::kUndefined;

}  // namespace doppio

template <>
struct fmt::formatter<doppio::DType> : doppio::internal::ToStringFormatter {};

namespace doppio {

// A set of element types. An operator's schema checks inputs against it, and its kernel
// dispatches over it.
template <class First, class... Rest>
struct TypeList {
  static constexpr uint32_t kMask =
      ((1U << static_cast<int>(kDTypeOf<First>)) | ... | (1U << static_cast<int>(kDTypeOf<Rest>)));

  // Returns `visitor(T{})` for the T that `dtype` names.
  template <class Visitor>
  static auto Visit(DType dtype, const Visitor& visitor) {
    if constexpr (sizeof...(Rest) > 0) {
      if (dtype != kDTypeOf<First>) return TypeList<Rest...>::Visit(dtype, visitor);
    } else {
      Require(dtype == kDTypeOf<First>, "{} is not supported here", dtype);
    }
    return visitor(First{});
  }
};

inline constexpr TypeList<float> kFloat32;
inline constexpr TypeList<float, double> kFloats;
inline constexpr TypeList<float, double, Float16, BFloat16> kAnyFloat;
inline constexpr TypeList<int32_t, int64_t> kIndices;
inline constexpr TypeList<float, double, int32_t, int64_t> kNumbers;
inline constexpr TypeList<float, double, Float16, BFloat16, int8_t, int16_t, int32_t, int64_t,
                          uint8_t, uint16_t, bool, std::string>
    kAnyType;
// No operator takes these unless it names them.
inline constexpr TypeList<QUInt8, QInt32> kQuantized;
inline constexpr TypeList<QUInt8> kQUInt8;
inline constexpr TypeList<QInt32> kQInt32;

constexpr bool IsQuantized(DType dtype) {
  return dtype == DType::kQUInt8 || dtype == DType::kQInt32;
}

namespace internal {
// The DType for a TensorProto.DataType number. Throws for a number that is no element type.
DType DTypeFromNumber(int64_t number);
}  // namespace internal

}  // namespace doppio
