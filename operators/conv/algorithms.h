// The ways to convolve on the CPU. All need a convolution with at least one product.
#pragma once

#include "doppio/operators/common/chain.h"
#include "doppio/operators/conv/conv.h"

namespace doppio::ops {

// (X, W, b) -> (Y)
Kernel PrepareDirect(const Conv::Plan& plan);

// Adds the links for dW and dX to a chain over ConvGradient's buffers. Returns the kernel's name.
std::string AddDirectGradients(Chain& chain, const ConvGradient::Plan& plan);

}  // namespace doppio::ops
