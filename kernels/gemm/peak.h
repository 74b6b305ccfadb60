// How fast our products can be in a lower precision, which is the roofline's ceiling for it.
#pragma once

#include "doppio/runtime/tensor/dtype.h"

namespace doppio::ops {

// The FLOP/s of the kernels that this CPU uses for kBFloat16 or kInt8, in their best case. It takes
// all `threads` for about a tenth of a second.
double MeasureGemmPeak(DType operand_type, int threads);

}  // namespace doppio::ops
