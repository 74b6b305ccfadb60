// Adds, subtracts, multiplies or divides two tensors of numbers, with broadcasting.
#pragma once

#include "doppio/kernels/layout/broadcast.h"
#include "doppio/kernels/map/arithmetic.h"
#include "doppio/runtime/kernel/kernel.h"

namespace doppio::ops {

// (A, B) -> (C). C may be an operand that has all its elements.
Kernel PrepareBinary(Arithmetic arithmetic, const Broadcast& shapes, const CpuDevice& cpu);
Kernel PrepareBinary(Arithmetic arithmetic, const Broadcast& shapes, const CudaDevice& gpu);

[[noreturn]] inline void FailDivisionByZero() { Fail("integer division by zero"); }

}  // namespace doppio::ops
