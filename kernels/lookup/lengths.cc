#include "doppio/kernels/lookup/lengths.h"

#include "doppio/base/error.h"

namespace doppio::ops {

void RefuseLength(int64_t position, int64_t length, int64_t left) {
  Require(length >= 0, "length {} at position {} is negative", length, position);
  Fail("length {} at position {} does not fit the {} rows that are left", length, position, left);
}

void RefuseTotal(int64_t total, int64_t rows) {
  Fail("the lengths add up to {}, but there are {} rows", total, rows);
}

int64_t SegmentLengths::Total(const void* lengths, int64_t most) const {
  int64_t total = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t length = At(lengths, i);
    if (length < 0 || length > most - total) RefuseLength(i, length, most - total);
    total += length;
  }
  return total;
}

void SegmentLengths::RequireTotal(const void* lengths, int64_t rows) const {
  const int64_t total = Total(lengths, rows);
  if (total != rows) RefuseTotal(total, rows);
}

const int64_t* SegmentLengths::Offsets(const void* lengths, int64_t rows,
                                       std::byte* scratch) const {
  RequireTotal(lengths, rows);
  auto* offsets = reinterpret_cast<int64_t*>(scratch);
  int64_t offset = offsets[0] = 0;
  for (int64_t i = 0; i < count; ++i) offsets[i + 1] = offset += At(lengths, i);
  return offsets;
}

}  // namespace doppio::ops
