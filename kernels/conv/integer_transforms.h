// Winograd's F(4x4, 3x3) in integers, which is exact and takes a quarter of the multiplications.
//
// With the points 0, 1, -1, 2, -2 and infinity, the transformed pixels and filters fit into 16
// bits once the fractions are cleared. That leaves each sum 576 = 9 * 64 times too large, modulo
// 2^32. 9 has an inverse modulo 2^32, so a sum is known if it fits into the other 26 bits, which
// packing checks from the weights.
#pragma once

#include "doppio/kernels/gemm/config.h"

namespace doppio::ops {

// Pixels are transformed less this, which halves their largest magnitude.
constexpr int32_t kWinogradCenter = 128;

struct IntegerTransforms {
  // `pixels` are a tile's 36. Writes the channels of each point, in whole vectors and `stride`
  // elements apart.
  void (*input)(const uint8_t* const* pixels, int64_t channels, int16_t* to, int64_t stride);
  // From [36, kPanelWidth] to the sums of 16 pixels, kMaxNr apart.
  void (*output)(const int32_t* points, int32_t* sums);

  // Three taps at the six points, with the factors that `output` leaves to it.
  static std::array<int32_t, 6> Filter(int32_t a, int32_t b, int32_t c) {
    return {6 * a, -(a + b + c), -(a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 3 * c};
  }
};

IntegerTransforms GetIntegerTransforms();

}  // namespace doppio::ops
