// Direct convolution in bfloat16, for images with channels last. kernels/gemm/bfloat16.h has the
// rounding and the layout of the filters.
#pragma once

#include "doppio/kernels/conv/convolution.h"

namespace doppio::ops {

// (X, packed filters, scale, shift, residual) -> (Y). The last three may be null. The convolution
// must not be empty or depthwise.
Kernel PrepareBFloat16Conv(const Convolution& conv, Clamp clamp, const CpuDevice& cpu);

}  // namespace doppio::ops
