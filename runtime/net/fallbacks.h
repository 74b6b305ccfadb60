// Internal: a *fallback* is an operator that is meant for a GPU, but runs on the CPU for want of a
// CUDA kernel.
#pragma once

#include <set>
#include <span>
#include <string>

#include "doppio/runtime/op/operator.h"

namespace doppio::internal {

// Warns the first time that an operator of this type falls back in the process.
void NoteFallback(const OpEntry& op, std::span<const TensorSpec> inputs);

// For tests: returns the types that have been noted, and forgets them.
std::set<std::string> TakeFallbacks();

}  // namespace doppio::internal
