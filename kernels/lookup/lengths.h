// *Lengths* cut the rows of a tensor into consecutive *segments*, one for each length.
#pragma once

#include <cstddef>
#include <limits>

#include "doppio/kernels/layout/indices.h"

namespace doppio::ops {

struct SegmentLengths {
  int64_t At(const void* lengths, int64_t segment) const { return type.At(lengths, segment); }

  // Their sum. Throws if one is negative, or if the sum is above `most`.
  int64_t Total(const void* lengths, int64_t most = std::numeric_limits<int64_t>::max()) const;
  // Throws unless they add up to `rows`.
  void RequireTotal(const void* lengths, int64_t rows) const;

  // Where each segment starts, and then where the last ends. Checks as RequireTotal does.
  const int64_t* Offsets(const void* lengths, int64_t rows, std::byte* scratch) const;
  size_t offset_bytes() const { return (count + 1) * sizeof(int64_t); }

  int64_t count;
  IndexType type;
};

// The errors of those checks. `left` is the number of rows that the earlier segments leave.
[[noreturn]] void RefuseLength(int64_t position, int64_t length, int64_t left);
[[noreturn]] void RefuseTotal(int64_t total, int64_t rows);

}  // namespace doppio::ops
