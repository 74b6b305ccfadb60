// Internal: places a net's values in one block of memory, by their lifetimes.
#pragma once

#include <span>
#include <string>

#include "doppio/runtime/net/shape_inference.h"

namespace doppio::internal {

struct ArenaPlan {
  size_t bytes = 0;
  // The names are the operators' own.
  NameMap<size_t, std::string_view> offsets;
};

// Each value is written once. Those of unknown spec, strings and empty ones get no place, and
// `outputs` last to the end. An operator that can work in place takes over an input that dies.
ArenaPlan PlanArena(std::span<const ParsedOp* const> ops, const SpecsByName& specs,
                    std::span<const std::string> outputs);

}  // namespace doppio::internal
