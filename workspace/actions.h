// Internal: the operators that work on the workspace itself.
#pragma once

#include <span>

#include "doppio/runtime/op/operator.h"

namespace doppio::internal {

// Save and Load.
std::span<const OpEntry> FileActions();
// If and Print.
std::span<const OpEntry> ControlActions();
// Allreduce and its like.
std::span<const OpEntry> CollectiveActions();

}  // namespace doppio::internal
