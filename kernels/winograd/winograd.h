// Convolution with fewer multiplications. docs/convolution.md has the method and its limits.
#pragma once

#include "doppio/kernels/conv/convolution.h"

namespace doppio::ops {

enum class ConvUse : uint8_t {
  kFrozenFilters,    // They are transformed once, to one tile size for every shape.
  kChangingFilters,  // They may have to be transformed at every run.
};

// Returns the fastest number of points along a tile's side, or nothing if a direct kernel is
// faster.
std::optional<int64_t> ChooseWinograd(ConvPass pass, const Convolution& conv, ConvUse use);

// (X, packed filters, scale, shift, residual) -> (Y). The last three may be null.
Kernel PrepareWinograd(const Convolution& conv, int64_t points, Clamp clamp, const CpuDevice& cpu);

// For unpacked filters. The forward pass takes a bias, which may be null, as its third input.
Kernel PrepareWinogradPass(ConvPass pass, const Convolution& conv, int64_t points,
                           const CpuDevice& cpu);

// (X, dY) -> (dW)
Kernel PrepareWinogradFilterGradient(const Convolution& conv, int64_t points, const CpuDevice& cpu);

}  // namespace doppio::ops
