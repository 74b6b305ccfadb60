// Internal: places a net's values in one block of memory, by their lifetimes.
#pragma once

#include <map>
#include <span>
#include <string>

#include "doppio/runtime/op/parsed_op.h"

namespace doppio::internal {

struct ArenaPlan {
  size_t bytes = 0;
  std::map<std::string, size_t> offsets;
};

// Each value is written once. Those that `specs` lacks, strings and empty ones get no place, and
// `outputs` last to the end. An operator that can work in place takes over an input that dies.
ArenaPlan PlanArena(std::span<const ParsedOp* const> ops,
                    const std::map<std::string, TensorSpec>& specs,
                    std::span<const std::string> outputs);

}  // namespace doppio::internal
