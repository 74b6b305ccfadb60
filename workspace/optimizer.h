// Internal: what it takes to optimise a net over a workspace's blobs.
#pragma once

#include "doppio/runtime/graph/optimized_net.h"
#include "doppio/workspace/workspace.h"

namespace doppio::internal {

// All the passes.
Optimizer StandardOptimizer();

}  // namespace doppio::internal
