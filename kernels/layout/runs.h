// Divides strided rows among threads, however few or long they are.
#pragma once

#include "doppio/kernels/layout/walk.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

// Calls `body(a, b, position, count)` for runs along `row` that cover all elements, with the
// operands' offsets and the row-major position of each run's first.
template <class Body>
void ForRuns(std::span<const WalkAxis> outer, const WalkAxis& row, const Body& body,
             bool parallel = true) {
  int64_t elements = row.size;
  for (const WalkAxis& axis : outer) elements *= axis.size;
  if (elements == 0) return;
  ParallelForDynamic(elements, parallel ? 1 : 0, [&, row](Share share) {
    Odometer at(outer, share.begin / row.size);
    int64_t skipped = share.begin % row.size;
    for (int64_t position = share.begin; position < share.end; at.Advance(), skipped = 0) {
      const int64_t count = std::min(row.size - skipped, share.end - position);
      body(at.a() + skipped * row.stride_a, at.b() + skipped * row.stride_b, position, count);
      position += count;
    }
  });
}

}  // namespace doppio::ops
