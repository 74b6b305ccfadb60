#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace doppio::ops {

// On any device. Positive floats have the order of their bits. Compilers vectorise a clamp of
// those, and not one of floats, which might trap.
constexpr uint32_t ClampedToByte(float value) {
  const int32_t bits =
      std::min(std::max(std::bit_cast<int32_t>(value), 0), std::bit_cast<int32_t>(255.0F));
  return static_cast<int32_t>(std::bit_cast<float>(bits));
}

}  // namespace doppio::ops
