// The 16-bit floating-point types. They are for storage; arithmetic is done in float.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace doppio {

// IEEE half precision.
struct Float16 {
  uint16_t bits;
  bool operator==(const Float16&) const = default;
};

// The upper half of a float.
struct BFloat16 {
  uint16_t bits;
  bool operator==(const BFloat16&) const = default;
};

namespace internal {

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

}  // namespace internal

// Exact.
float ToFloat(Float16 half);
constexpr float ToFloat(BFloat16 half) { return std::bit_cast<float>(uint32_t{half.bits} << 16); }

// The nearest Float16 or BFloat16, with ties going to even. A NaN stays a NaN.
template <class Half>
Half RoundTo(float value);

template <>
Float16 RoundTo(float value);

// Highway's conversion truncates, so it cannot be used.
template <>
constexpr BFloat16 RoundTo(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  const uint32_t rounded = is_nan ? bits | 1 << 22 : bits + 0x7fff + (bits >> 16 & 1);
  return {static_cast<uint16_t>(rounded >> 16)};
}

}  // namespace doppio
