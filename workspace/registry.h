// Internal: the one registry of the process.
#pragma once

#include "doppio/runtime/op/registry.h"

namespace doppio::internal {

// Starts with the built-in operators, on first use, so nothing runs before main.
Registry& GlobalRegistry();

}  // namespace doppio::internal
