// The forward pass of a direct convolution with few filters, all of which stay in each core's
// cache.
#pragma once

#include "doppio/kernels/conv/direct.h"

namespace doppio::ops {

// As PrepareDirect. Nothing if the layer is not narrow, or the usual kernel is as fast.
std::optional<Kernel> PrepareNarrow(const Convolution& conv, const OutputStrides& y, Clamp clamp,
                                    const CpuDevice& cpu);

}  // namespace doppio::ops
