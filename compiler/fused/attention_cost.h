// The cost model that chooses between the kernel of entmax attention and the operators that it
// replaces.
#pragma once

#include "doppio/operators/attention/params.h"

namespace doppio::ops {

// `copies` is how many of Q, K and V only the kernel needs to have copied first.
bool AttentionBeatsItsParts(const AttentionParams& p, int64_t copies);

}  // namespace doppio::ops
