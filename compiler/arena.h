// Internal: places a net's values in one block of memory, by their lifetimes.
#pragma once

#include "doppio/compiler/numbered_values.h"

namespace doppio::internal {

struct ArenaLayout {
  size_t bytes = 0;
  // For each value. Nothing if it has no place.
  std::vector<std::optional<size_t>> offsets;
};

// A value lives until it or a view of it is last read, and the graph's outputs live to the end. An
// operator that can work in place takes over an input that dies there. These get no place: views,
// strings, empty values, those of unknown shape, and those that outlast a run (shape arithmetic).
ArenaLayout LayOutArena(const CompiledGraph& graph, const NumberedValues& values,
                        std::span<const TensorSpec> specs);

}  // namespace doppio::internal
