// Truncates operands to TF32 where a GPU would, so that a test notices if TF32 is on by mistake.
#pragma once

#include <bit>
#include <cstdint>

namespace doppio::simt {

inline double Product(float a, float b, bool tf32) {
  const uint32_t kept = tf32 ? ~uint32_t{0x1fff} : ~uint32_t{0};
  return double{std::bit_cast<float>(std::bit_cast<uint32_t>(a) & kept)} *
         std::bit_cast<float>(std::bit_cast<uint32_t>(b) & kept);
}

}  // namespace doppio::simt
