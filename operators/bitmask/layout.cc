#include "doppio/operators/bitmask/layout.h"

namespace doppio::ops {

BitmaskLayout::BitmaskLayout(DType dtype, const Shape& shape, int64_t values)
    : dtype(dtype),
      shape(shape),
      rows(shape.AsMatrix(-1).rows),
      columns(shape.AsMatrix(-1).columns),
      values(values) {}

void BitmaskLayout::RequireOffset(int64_t row, int64_t offset, int64_t bits) const {
  if (offset == bits) return;
  Require(row == rows, "row_offsets[{}] is {}, but bitmask has {} bits set before that row", row,
          offset, bits);
  Fail("values has {} elements, but bitmask has {} bits set", offset, bits);
}

void DescribeBitmaskIndex(Schema& op) {
  op.Input("bitmask", TypeList<uint8_t>(), "A bit for each element.");
  op.Input("row_offsets", TypeList<int64_t>(), "Where each row starts in values.");
  op.Input("shape", kIndices, "The dense tensor's dimensions.");
}

BitmaskLayout InferBitmask(Specs& io, int first) {
  const InputSpec values = io.input(first);
  const InputSpec bitmask = io.input(first + 1);
  const InputSpec offsets = io.input(first + 2);
  const InputSpec dims = io.input(first + 3);
  Require(values.shape.rank() == 1, "values is {}, but must have one axis", values);
  Require(dims.shape.rank() == 1 && dims.shape[0] > 0,
          "shape is {}, but must list one or more dimensions", dims);
  const Integers sizes = io.ReadIntegers(first + 3);
  for (const int64_t size : sizes) Require(size >= 0, "shape {} holds the size {}", dims, size);

  const BitmaskLayout layout(values.dtype, Shape(sizes), values.shape[0]);
  Require(bitmask.shape == layout.bitmask_shape(), "bitmask is {}, but the shape {} takes {}",
          bitmask, layout.shape, layout.bitmask_shape());
  Require(offsets.shape == Shape{layout.rows}, "row_offsets is {}, but the shape {} takes [{}]",
          offsets, layout.shape, layout.rows);
  Require(layout.values <= layout.shape.elements(), "values is {}, but the shape is only {}",
          values, layout.shape);
  return layout;
}

}  // namespace doppio::ops
