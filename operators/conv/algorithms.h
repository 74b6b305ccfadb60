// The ways to convolve on the CPU. All need a convolution with at least one product.
#pragma once

#include "doppio/operators/common/chain.h"
#include "doppio/operators/conv/conv.h"

namespace doppio::ops {

// (X, W, b) -> (Y)
Kernel PrepareDirect(const Conv::Plan& plan);

// (W, dY) -> (dX)
Kernel PrepareDirectInputGradient(const Convolution& conv);

// (X, W, dY) -> (dW, and dX if wanted)
Kernel PrepareDirectGradients(const Convolution& conv, bool with_dx);

}  // namespace doppio::ops
