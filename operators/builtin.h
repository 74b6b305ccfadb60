// Everything under operators/ is internal: nets reach it by name.
#pragma once

#include <span>

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

std::span<const internal::OpEntry> BuiltinOperators();

}  // namespace doppio::ops
