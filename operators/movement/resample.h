// Images whose pixels are copies of others' pixels, for the CPU.
#pragma once

#include "doppio/operators/movement/bodies.h"
#include "doppio/runtime/op/kernel.h"

namespace doppio::ops {

// (X) -> (Y)
Kernel PrepareResampling(const body::Resampling& plan);

// (dY) -> (dX)
Kernel PrepareResamplingGradient(const body::Resampling& plan);

}  // namespace doppio::ops
