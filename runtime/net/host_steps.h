// Internal: the steps of a net on a GPU that belong on the host, and so are no fallbacks.
#pragma once

#include "doppio/runtime/net/step.h"

namespace doppio::internal {

// Whether an operator only keeps books, as Shape, Iter and LearningRate do: it has no CUDA kernel,
// and makes short lists from shapes or from a few integers.
bool IsBookkeeping(const ParsedOp& op, const Prepared& prepared);

// Exported nets compute with shapes, and the host needs the results to size the outputs of other
// steps. On a GPU that would cost a launch for each operator and a wait for each result.
//
// In a net that asks for a shape, this lets the steps that touch none of its `state` do such
// arithmetic on the host. Their sizes decide which of them do. A compiled net has no need of it.
void AllowShapeArithmetic(std::span<Step> steps, std::span<Blob* const> state);

// Whether such a step makes short lists from those that the net has `computed` on the host, and
// from constants.
bool IsShapeArithmetic(const ParsedOp& op, const Prepared& prepared,
                       std::span<const InferredInput> inputs, const std::vector<int>& computed);

}  // namespace doppio::internal
