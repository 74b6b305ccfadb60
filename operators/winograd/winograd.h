// Convolution with fewer multiplications. docs/convolution.md has the method and its limits.
#pragma once

#include "doppio/operators/conv/conv.h"
#include "doppio/operators/strips/filters.h"

namespace doppio::ops {

enum class ConvUse : uint8_t {
  kFrozenFilters,    // They are transformed once, but come from memory at every run.
  kChangingFilters,  // They may have to be transformed at every run.
};

// The points along a tile's side that should be fastest, or nothing if a direct kernel should be.
std::optional<int64_t> ChooseWinograd(const Convolution& conv, ConvUse use);

// Plain filters are W as the operator has it, seen through `layout`. The others have been packed.
struct WinogradFilters {
  FilterLayout layout;
  bool plain;
};

// (X, filters, scale, shift, residual) -> (Y). The last three may be null.
Kernel PrepareWinograd(const Convolution& conv, int64_t points, const WinogradFilters& filters,
                       Clamp clamp, const CpuDevice& cpu);

// (X, dY) -> (dW)
Kernel PrepareWinogradFilterGradient(const Convolution& conv, int64_t points, const CpuDevice& cpu);

// (X, W, b) -> (Y)
Kernel PrepareWinogradConv(const Convolution& conv, int64_t points, const CpuDevice& cpu);

// (X, W, dY) -> (dW, and dX if wanted)
Kernel PrepareWinogradGradients(const Convolution& conv, int64_t points, bool with_dx,
                                const CpuDevice& cpu);

}  // namespace doppio::ops
