#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

namespace doppio::ops {

// On any device. Positive floats have the order of their bits. Compilers vectorise a clamp of
// those, and not one of floats, which might trap. A NaN gives 0 whatever its sign, because devices
// give it different signs.
constexpr uint32_t ClampedToByte(float value) {
  constexpr auto kInfinity = std::bit_cast<uint32_t>(std::numeric_limits<float>::infinity());
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t clamped = bits > kInfinity ? 0 : std::min(bits, std::bit_cast<uint32_t>(255.0F));
  return static_cast<int32_t>(std::bit_cast<float>(clamped));
}

}  // namespace doppio::ops
