// Internal: the operators that work on the workspace itself.
#pragma once

#include <span>

#include "doppio/runtime/op/operator.h"

namespace doppio::internal {

// Save and Load.
std::span<const OpEntry> FileActions();
// If and Print.
std::span<const OpEntry> ControlActions();

}  // namespace doppio::internal
