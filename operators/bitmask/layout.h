// The four tensors that stand for a sparse one. docs/bitmask.md describes them.
#pragma once

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

inline constexpr TypeList<float, double, Float16, BFloat16, int8_t, int16_t, int32_t, int64_t,
                          uint8_t, uint16_t, bool>
    kCompressible;

struct BitmaskLayout {
  BitmaskLayout(DType dtype, const Shape& shape, int64_t values = 0);

  int64_t row_bytes() const { return (columns + 7) / 8; }
  Shape bitmask_shape() const { return shape.With(shape.rank() - 1, row_bytes()); }

  // An element, seen as the unsigned T, is kept if it has any of these: all but the sign of a
  // float.
  template <class T>
  T SignificantBits() const {
    return std::numeric_limits<T>::max() >> (kAnyFloat.kMask >> static_cast<int>(dtype) & 1);
  }

  // Throws for a row whose offset is not the number of `bits` before it. `values` counts as the
  // offset of the row after the last.
  void RequireOffset(int64_t row, int64_t offset, int64_t bits) const;

  DType dtype;
  Shape shape;  // Of rank 1 or more.
  int64_t rows;
  int64_t columns;
  int64_t values;
};

// Declares bitmask, row_offsets and shape, which follow the input `values`.
void DescribeBitmaskIndex(Schema& op);

// Checks the shapes of the four inputs from `first` on.
BitmaskLayout InferBitmask(Specs& io, int first);

struct BitmaskView {
  // Of the inputs from `first` on.
  BitmaskView(const BitmaskLayout& layout, const Buffers& io, int first)
      : layout(layout),
        values(io.in<void>(first)),
        bitmask(io.in<uint8_t>(first + 1)),
        row_offsets(io.in<int64_t>(first + 2)) {}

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
