// The four tensors that stand for a sparse one. docs/bitmask.md describes them.
#pragma once

#include "doppio/kernels/sparse/matrix.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

inline constexpr TypeList<float, double, Float16, BFloat16, int8_t, int16_t, int32_t, int64_t,
                          uint8_t, uint16_t, bool>
    kCompressible;

struct BitmaskLayout {
  BitmaskLayout(DType dtype, const Shape& shape, int64_t values = 0)
      : dtype(dtype),
        shape(shape),
        rows(shape.AsMatrix(-1).rows),
        columns(shape.AsMatrix(-1).columns),
        values(values) {}

  int64_t row_bytes() const { return (columns + 7) / 8; }
  Shape bitmask_shape() const { return shape.With(shape.rank() - 1, row_bytes()); }
  // Of values, bitmask and row_offsets.
  size_t bytes() const { return values * SizeOf(dtype) + rows * (row_bytes() + sizeof(int64_t)); }
  SparseSize AsSparse(bool transpose) const {
    return {transpose ? columns : rows, transpose ? rows : columns, values};
  }

  // An element, seen as the unsigned T, is kept if it has any of these: all but the sign of a
  // float.
  template <class T>
  T SignificantBits() const {
    return std::numeric_limits<T>::max() >> (kAnyFloat.kMask >> static_cast<int>(dtype) & 1);
  }

  // Throws for a row whose offset is not the number of `bits` before it. `values` counts as the
  // offset of the row after the last.
  void RequireOffset(int64_t row, int64_t offset, int64_t bits) const {
    if (offset == bits) return;
    Require(row == rows, "row_offsets[{}] is {}, but bitmask has {} bits set before that row", row,
            offset, bits);
    Fail("values has {} elements, but bitmask has {} bits set", offset, bits);
  }

  DType dtype;
  Shape shape;  // Of rank 1 or more.
  int64_t rows;
  int64_t columns;
  int64_t values;
};

// Declares bitmask, row_offsets and shape, which follow the input `values`.
inline void DescribeBitmaskIndex(Schema& op) {
  op.Input("bitmask", TypeList<uint8_t>(), "A bit for each element.");
  op.Input("row_offsets", TypeList<int64_t>(), "Where each row starts in values.");
  op.Input("shape", kIndices, "The dense tensor's dimensions.");
}

// Checks the shapes of the four inputs from `first` on.
inline BitmaskLayout InferBitmask(Specs& io, int first) {
  const InputSpec values = io.input(first);
  const InputSpec bitmask = io.input(first + 1);
  const InputSpec offsets = io.input(first + 2);
  const InputSpec dims = io.input(first + 3);
  Require(values.shape.rank() == 1, "values is {}, but must have one axis", values);
  Require(dims.shape.rank() == 1 && dims.shape[0] > 0,
          "shape is {}, but must list one or more dimensions", dims);
  const Integers sizes = io.ReadIntegers(first + 3);
  for (const int64_t size : sizes)
    Require(size >= 0, "shape {} has the size {}, but sizes must not be negative", dims, size);

  const BitmaskLayout layout(values.dtype, Shape(sizes), values.shape[0]);
  Require(bitmask.shape == layout.bitmask_shape(), "bitmask is {}, but the shape {} takes {}",
          bitmask, layout.shape, layout.bitmask_shape());
  Require(offsets.shape == Shape{layout.rows}, "row_offsets is {}, but the shape {} takes [{}]",
          offsets, layout.shape, layout.rows);
  Require(layout.values <= layout.shape.elements(), "values is {}, but the shape is only {}",
          values, layout.shape);
  return layout;
}

struct BitmaskView {
  // Of the inputs from `first` on.
  BitmaskView(const BitmaskLayout& layout, const Buffers& io, int first)
      : layout(layout),
        values(io.in<void>(first)),
        bitmask(io.in<uint8_t>(first + 1)),
        row_offsets(io.in<int64_t>(first + 2)) {}

  BitmaskMatrix AsMatrix() const {
    return {layout.rows, layout.columns, layout.dtype, values, bitmask, row_offsets};
  }
  const uint8_t* RowMask(int64_t row) const { return bitmask + row * layout.row_bytes(); }

  // The parts agree if every row starts inside the values, and its bits lead from there to RowEnd.
  bool StartsInside(int64_t row) const {
    return row_offsets[row] >= 0 && row_offsets[row] <= (row == 0 ? 0 : layout.values);
  }
  int64_t RowEnd(int64_t row) const {
    return row + 1 < layout.rows ? row_offsets[row + 1] : layout.values;
  }

  // Throws unless they do, and names the first fault.
  void Check() const;

  const BitmaskLayout& layout;
  const void* values;
  const uint8_t* bitmask;
  const int64_t* row_offsets;
};

// How many of the first `count` bits are set.
int64_t CountBits(const uint8_t* bits, int64_t count);

}  // namespace doppio::ops
