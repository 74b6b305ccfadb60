// Kernels on uint8 activations that have one Quantization for the whole tensor.
//
// To quantise x is saturate(round(x / scale) + zero_point), with ties to even. A NaN gives the zero
// point. A Clamp applies to the real value, before it is quantised. The sum and the lookup
// work in place.
#pragma once

#include <cmath>

#include "doppio/kernels/gemm/config.h"
#include "doppio/kernels/pool/pooling.h"
#include "doppio/runtime/tensor/quantization.h"

namespace doppio::ops {

// One value, as the kernels quantise it.
inline uint8_t QuantizeValue(float x, Quantization y) {
  const float steps = std::nearbyint(x / y.scale);
  const float level = (std::isnan(steps) ? 0 : steps) + static_cast<float>(y.zero_point);
  return static_cast<uint8_t>(std::clamp(level, 0.0F, 255.0F));
}

// (float32 X) -> (Y)
Kernel PrepareQuantize(int64_t elements, Quantization y, const CpuDevice& cpu);

// (X) -> (float32 Y)
Kernel PrepareDequantize(int64_t elements, Quantization x, const CpuDevice& cpu);

// (float32 X) -> (Y, float32 scale, uint8 zero point), for a range that just holds X and 0. NaNs
// do not count, and the scale for an empty range is 1.
Kernel PrepareDynamicQuantize(int64_t elements, const CpuDevice& cpu);

// (one input for each of `terms`) -> (Y). Y's scale must be positive.
Kernel PrepareQuantizedSum(int64_t elements, std::span<const Quantization> terms, Quantization y,
                           Clamp clamp, const CpuDevice& cpu);

// (X) -> (Y), with y = table[x]. Any function of one quantised value is such a table.
using ByteTable = std::array<uint8_t, 256>;
Kernel PrepareByteLookup(int64_t elements, const ByteTable& table, const CpuDevice& cpu);

// (X) -> (Y), with channels last. The scales must be positive, and the window not dilated.
Kernel PrepareQuantizedPool(const Pooling& pooling, Quantization x, Quantization y, Clamp clamp,
                            const CpuDevice& cpu);

}  // namespace doppio::ops
