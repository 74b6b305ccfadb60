// Rows of a table that indices name, on any device.
#pragma once

#include "doppio/kernels/formula/formula.h"

namespace doppio::ops {

// There are `tables` tables of [length, inner], and `count` indices into each.
struct Lookup {
  // A bad index stays out of range.
  DOPPIO_ANY_DEVICE int64_t Row(const void* indices, int64_t position) const {
    const int64_t index = type.At(indices, position);
    return wraps && index < 0 ? index + length : index;
  }
  constexpr int64_t FirstIndex(int64_t table) const { return per_table ? table * count : 0; }
  constexpr int64_t indices() const { return per_table ? tables * count : count; }

  int64_t tables;
  int64_t length;
  int64_t inner;
  int64_t count;
  IndexType type;
  bool wraps = false;      // A negative index counts from the end.
  bool per_table = false;  // Each table has indices of its own.
};

// A loop body: (indices) -> ()
struct CheckIndex : Lookup {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t i) const {
    return {!InRange(Row(io.inputs[0], i), length), type.At(io.inputs[0], i)};
  }
};

}  // namespace doppio::ops
