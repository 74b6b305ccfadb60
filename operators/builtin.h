// Everything under operators/ is internal: nets reach it by name.
#pragma once

#include <vector>

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

std::vector<internal::OpEntry> BuiltinOperators();

}  // namespace doppio::ops
