// Internal: the memory that a net's values need over a run.
#pragma once

#include "doppio/runtime/net/net.h"

namespace doppio::internal {

// For each step of a net that has run, the bytes of the values that have been written and are
// still needed. Weights and inputs do not count, and values that share memory count once.
// `outputs` are needed to the end. In a net that is not compiled, so is a value that nothing reads.
std::vector<size_t> LiveBytes(Net& net, std::span<const std::string> outputs);

}  // namespace doppio::internal
