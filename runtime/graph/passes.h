// Internal: the passes that know no operator by name.
#pragma once

#include "doppio/runtime/graph/graph.h"

namespace doppio::internal {

// Also drops optional outputs that nothing reads. An operator that may have effects stays.
void DropDeadOperators(Graph& graph);

// Runs the operators that depend only on weights, once.
void FoldConstants(Graph& graph);

}  // namespace doppio::internal
