// The operators of the functions in functions.h.
#pragma once

#include "doppio/operators/elementwise/functions.h"
#include "doppio/operators/unary.h"

namespace doppio::ops {

using Relu = Unary<formula::Relu>;
using Clip = Unary<formula::Clip>;

}  // namespace doppio::ops
