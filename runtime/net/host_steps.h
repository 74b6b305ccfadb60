// Internal: the steps of a net on a GPU that belong on the host, and so are no fallbacks.
#pragma once

#include "doppio/runtime/net/step.h"

namespace doppio::internal {

// Whether an operator only keeps books, as Shape, Iter and LearningRate do: it has no CUDA kernel,
// and makes short lists from shapes or from a few integers.
bool IsBookkeeping(const ParsedOp& op, const Prepared& prepared);

}  // namespace doppio::internal
