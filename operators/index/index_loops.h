// The loop bodies of the operators that take or make indices.
#pragma once

#include "doppio/kernels/copy/element.h"
#include "doppio/kernels/cuda/indexer.h"
#include "doppio/kernels/layout/extent.h"
#include "doppio/kernels/layout/row_layout.h"
#include "doppio/kernels/lookup/lookup.h"

namespace doppio::ops::formula {

// A bad index stays out of range.
constexpr int64_t FromEitherEnd(int64_t index, int64_t size) {
  return index < 0 ? index + size : index;
}

// (indices, values or null for ones) -> (Y, which is zero so far). Each element of the indices,
// [outer, count, inner], names a position along the middle axis of Y.
struct PlaceElement {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t i) const {
    const int64_t index = type.At(io.inputs[0], i);
    if (index == -1 && count > length) return {};  // TopK pads a short axis with these.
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

// (indices, two values) -> (Y, which holds the first value so far). Each row gets the second value
// where its index says.
struct MarkElement {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t row) const {
    const int64_t index = FromEitherEnd(type.At(io.inputs[0], row), rows.length);
    if (InRange(index, rows.length))
      CopyElement(bytes, io.inputs[1], 1, io.outputs[0], rows.Start(row) + index * rows.inner);
  }

  RowLayout rows;
  IndexType type;
  size_t bytes;
};

// The next three *locate*: (indices) -> (int64 numbers of rows in X, or -1 for a bad index).

// Each index replaces its own position along one axis. A row is one element.
struct LocateElement {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t i) const {
    const int64_t given = type.At(io.inputs[0], i);
    const int64_t index = FromEitherEnd(given, length);
    const bool good = InRange(index, length);
    io.out<int64_t>(0)[i] = good ? other_axes.At(i).a + index * stride : -1;
    return {!good, given};
  }

  cuda::Indexer other_axes;
  int64_t length;
  int64_t stride;
  IndexType type;
};

// A tuple of `depth` indices goes along the axes of these sizes, which follow those of the batch.
struct LocateTuple {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t i) const {
    io.out<int64_t>(0)[i] = -1;
    int64_t row = per_batch.Divide(i).quotient;
    for (int axis = 0; axis < depth; ++axis) {
      const int64_t given = type.At(io.inputs[0], i * depth + axis);
      const int64_t index = FromEitherEnd(given, sizes[axis]);
      if (!InRange(index, sizes[axis])) return {true, given};
      row = row * sizes[axis] + index;
    }
    io.out<int64_t>(0)[i] = row;
    return {};
  }

  cuda::Divider per_batch;
  int depth;
  IndexType type;
  int64_t sizes[16];
};

// X is [batch, tables, length, row]. Each table has `count` rows in a run, from its sample's index.
struct LocateRun {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t i) const {
    const int64_t table = i / count;
    const int64_t first = io.inputs[0] != nullptr ? type.At(io.inputs[0], table / tables) : 0;
    const bool good = first >= 0 && (circular || first <= length - count);
    io.out<int64_t>(0)[i] = good ? table * length + (first % length + i % count) % length : -1;
    return {!good, first};
  }

  int64_t tables;
  int64_t length;
  int64_t count;
  bool circular;
  IndexType type;
};

// () -> (Y). Integers are computed unsigned, since a term may overflow where the sum does not.
template <class T>
struct RangeElement {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    io.out<T>(0)[i] =
        static_cast<T>(static_cast<Wide>(start) + static_cast<Wide>(i) * static_cast<Wide>(step));
  }

  T start;
  T step;
};

// One triangle of each matrix.
struct Triangle {
  // The columns that it has in a row, when it is bounded by the diagonal k.
  constexpr Interval Columns(int64_t row, int64_t k) const {
    const int64_t diagonal = row + (k < -rows ? -rows : k < columns ? k : columns);
    const int64_t edge = upper ? diagonal : diagonal + 1;
    const int64_t inside = edge < 0 ? 0 : edge < columns ? edge : columns;
    return upper ? Interval{inside, columns} : Interval{0, inside};
  }
  constexpr int64_t Diagonal(const void* given) const {
    return given != nullptr ? type.At(given, 0) : k;
  }

  int64_t rows;
  int64_t columns;
  bool upper;
  int64_t k;
  IndexType type;
  size_t bytes;
};

// (X, k or null) -> (Y, which is zero so far)
struct TriangleElement : Triangle {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const Interval kept = Columns(i / columns % rows, Diagonal(io.inputs[1]));
    if (InRange(i % columns - kept.begin, kept.size()))
      CopyElement(bytes, io.inputs[0], i, io.outputs[0], i);
  }
};

// (X, lengths) -> (Y), which are [time, batch, inner] or [batch, time, inner].
struct ReverseElement {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t i) const {
    const int64_t length = type.At(io.inputs[1], i / batch_stride % batch);
    if (!InRange(length, steps + 1)) return {true, length};
    const int64_t step = i / time_stride % steps;
    const int64_t shift = step < length ? length - 1 - 2 * step : 0;
    CopyElement(bytes, io.inputs[0], i + shift * time_stride, io.outputs[0], i);
    return {};
  }

  int64_t steps;
  int64_t time_stride;
  int64_t batch;
  int64_t batch_stride;
  IndexType type;
  size_t bytes;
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
      WithFinders<float, double, int32_t,
                  int64_t>::Plus<CheckIndex, PlaceElement, MarkElement, LocateElement, LocateTuple,
                                 LocateRun, RangeElement<float>, RangeElement<int32_t>,
                                 RangeElement<int64_t>, TriangleElement, ReverseElement>;
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
