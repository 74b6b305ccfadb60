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

// Drops the lowest `count` bits, and rounds to the nearest or else to even.
constexpr uint32_t RoundOffBits(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

constexpr uint32_t kFloatInfinity = 0x7f800000;
// Between the exponents of float and Float16.
constexpr uint32_t kHalfRebias = (127 - 15) << 23;

constexpr uint32_t Float16Magnitude(uint32_t magnitude) {
  if (magnitude > kFloatInfinity) return 0x7e00;
  const auto value = std::bit_cast<float>(magnitude);
  if (value >= 0x1p16F) return 0x7c00;
  if (value >= 0x1p-14F) return RoundOffBits(magnitude - kHalfRebias, 13);
  // Floats from 0.5 up are spaced like Float16's denormals, so the addition does the rounding.
  return std::bit_cast<uint32_t>(value + 0.5F) - std::bit_cast<uint32_t>(0.5F);
}

}  // namespace internal

// Exact.
constexpr float ToFloat(BFloat16 half) { return std::bit_cast<float>(uint32_t{half.bits} << 16); }

constexpr float ToFloat(Float16 half) {
  const uint32_t magnitude = half.bits & 0x7fff;
  const uint32_t widened = magnitude >= 0x7c00 ? magnitude << 13 | internal::kFloatInfinity
                                               : (magnitude << 13) + internal::kHalfRebias;
  const float value =
      magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F : std::bit_cast<float>(widened);
  return half.bits == magnitude ? value : -value;
}

// The nearest Float16 or BFloat16, with ties going to even. A NaN stays one.
template <class Half>
constexpr Half RoundTo(float value) {
  static_assert(internal::kIsHalf<Half>);
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  uint32_t rounded = 0;
  if constexpr (std::is_same_v<Half, Float16>) {
    rounded = internal::Float16Magnitude(magnitude);
  } else {
    rounded = magnitude > internal::kFloatInfinity ? 0x7fc0 : internal::RoundOffBits(magnitude, 16);
  }
  return {static_cast<uint16_t>((bits >> 16 & 0x8000) | rounded)};
}

}  // namespace doppio
