// The fused operators that the passes make on any device. Like a family's, their table is compiled
// twice: into the library, and into the CUDA plugin, where nothing may include protobuf.
#pragma once

#include "doppio/operators/family.h"

namespace doppio::ops {

void AddFusedOperators(Table& table);

}  // namespace doppio::ops
