// Bodies that go by indices.
#pragma once

#include "doppio/operators/movement/bodies.h"

namespace doppio::ops::body {

// `count` rows of each of some tables of [length, inner].
struct Lookup {
  // A bad index stays out of range.
  DOPPIO_ANY_DEVICE int64_t Row(const void* indices, int64_t position) const {
    const int64_t index = type.At(indices, position);
    return wraps && index < 0 ? index + length : index;
  }
  constexpr int64_t FirstIndex(int64_t table) const { return per_table ? table * count : 0; }

  int64_t tables;
  int64_t length;
  int64_t inner;
  int64_t count;
  IndexType type;
  bool wraps = false;      // A negative index counts from the end.
  bool per_table = false;  // Each has indices of its own.
};

// (indices) -> ()
struct CheckIndex : Lookup {
  DOPPIO_ANY_DEVICE Verdict operator()(const Arrays& io, int64_t i) const {
    return {!InRange(Row(io.inputs[0], i), length), type.At(io.inputs[0], i)};
  }
};

// (X, indices) -> (Y)
struct GatherElement {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const int64_t taken = i / lookup.inner;
    const int64_t table = taken / lookup.count;
    const int64_t row = lookup.Row(io.inputs[1], lookup.FirstIndex(table) + taken % lookup.count);
    if (InRange(row, lookup.length))
      size.Move(io, (table * lookup.length + row) * lookup.inner + i % lookup.inner, i);
  }

  Lookup lookup;
  ElementSize size;
};

// (indices, values or null for ones) -> (Y, which is zero so far). Each element of the indices,
// [outer, count, inner], names a position along the middle axis of Y.
struct PlaceElement {
  DOPPIO_ANY_DEVICE Verdict operator()(const Arrays& io, int64_t i) const {
    const int64_t index = type.At(io.inputs[0], i);
    if (!InRange(index, length)) return {true, index};
    const int64_t at = inner == 1 ? i / count * length + index
                                  : (i / inner / count * length + index) * inner + i % inner;
    io.out(0)[at] = io.in(1) != nullptr ? io.in(1)[i] : 1;
    return {};
  }

  int64_t length;
  int64_t count;
  int64_t inner;
  IndexType type;
};

constexpr List<CheckIndex, GatherElement, PlaceElement> kIndexing;

}  // namespace doppio::ops::body
