// Sums of consecutive rows, which may be looked up first. The lengths say how many go into each.
#pragma once

#include "doppio/kernels/lookup/lookup.h"
#include "doppio/operators/index/rowwise_table.h"

namespace doppio::ops {

struct Segments {
  int64_t count;
  IndexType lengths;
  // Its `count` is that of all rows. Without indices they come in order.
  Lookup rows;
  bool mean = false;
};

// (lengths, table, indices or null, weights or null) -> (sums). The table may be of float16.
Kernel PrepareSegmentSums(const Segments& segments, bool half);

// The same for an 8-bit table with float32 scales, which come last if it is unfused.
Kernel PrepareRowwiseSums(const Segments& segments, const RowwiseTable& table);

// (lengths, dY, weights or null, table, indices) -> (the gradient of each row, and that of its
// weight or null). Only the second needs the last two.
Kernel PrepareSegmentGradients(const Segments& segments);

}  // namespace doppio::ops
