#pragma once

#include "doppio/operators/attention/rotary_loops.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

// Does what `body` does for each of the rows. It has at least one pair.
void RotateRows(const internal::Queue& queue, const formula::RotateRow& body, int64_t rows,
                const Arrays& io);

}  // namespace doppio::ops::cuda
