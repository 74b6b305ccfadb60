// The operators that only the passes make. Like a family's, their table is compiled twice: into the
// library, and into the CUDA plugin.
#pragma once

#include "doppio/operators/family.h"

namespace doppio::ops {

void AddFusedOperators(Table& table);

}  // namespace doppio::ops
