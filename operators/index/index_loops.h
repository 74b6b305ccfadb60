// The loop bodies of the operators that take or make indices.
#pragma once

#include "doppio/kernels/copy/element.h"
#include "doppio/kernels/layout/row_layout.h"
#include "doppio/kernels/lookup/lookup.h"

namespace doppio::ops::formula {

// (X, indices) -> (Y)
struct GatherElement {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const int64_t taken = i / lookup.inner;
    const int64_t table = taken / lookup.count;
    const int64_t row = lookup.Row(io.inputs[1], lookup.FirstIndex(table) + taken % lookup.count);
    if (InRange(row, lookup.length))
      CopyElement(bytes, io.inputs[0],
                  (table * lookup.length + row) * lookup.inner + i % lookup.inner, io.outputs[0],
                  i);
  }

  Lookup lookup;
  size_t bytes;  // Of an element.
};

// (indices, values or null for ones) -> (Y, which is zero so far). Each element of the indices,
// [outer, count, inner], names a position along the middle axis of Y.
struct PlaceElement {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t i) const {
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

// (X) -> (the first or the last position of a row's maximum, or minimum). A NaN wins.
template <class T, bool kMax>
struct FindExtreme {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t row) const {
    const T* x = io.in<T>(0) + rows.Start(row) + (last ? (rows.length - 1) * rows.inner : 0);
    const int64_t step = last ? -rows.inner : rows.inner;
    T best = x[0];
    int64_t position = 0;
    for (int64_t i = 1; i < rows.length; ++i) {
      const T value = x[i * step];
      if (kMax ? value <= best : value >= best) continue;
      if (best != best) break;
      best = value;
      position = i;
    }
    io.out<int64_t>(0)[row] = last ? rows.length - 1 - position : position;
  }

  RowLayout rows;
  bool last;
};

struct IndexFormulas : NoFormulas {
  template <class... T>
  using WithFinders = List<FindExtreme<T, true>..., FindExtreme<T, false>...>;
  using Loops =
      WithFinders<float, double, int32_t, int64_t>::Plus<CheckIndex, GatherElement, PlaceElement>;
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
