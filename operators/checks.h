// What the Infer functions of several families check and compute.
#pragma once

#include "doppio/kernels/layout/row_layout.h"
#include "doppio/kernels/lookup/lookup.h"
#include "doppio/operators/named.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

inline constexpr TypeList<bool> kBool;
// Every type but strings.
inline constexpr TypeList<float, double, Float16, BFloat16, int8_t, int16_t, int32_t, int64_t,
                          uint8_t, uint16_t, bool>
    kFixedSize;

inline double PerElement(double flops, const Shape& shape) {
  return flops * static_cast<double>(shape.elements());
}

// Checks that all inputs have one type and shape, and gives them to the first output.
inline TensorSpec InferPointwise(Specs& io) {
  const InputSpec first = io.input(0);
  for (int i = 1; i < io.input_count(); ++i) {
    Require(first == io.input(i), "{} and {} must have the same type and shape", first,
            io.input(i));
  }
  io.SetOutput(0, first.dtype, first.shape);
  return {first.dtype, first.shape};
}

inline void RequireScalar(const InputSpec& input) {
  Require(input.shape.elements() == 1, "{} must have one element", input);
}

// Only the number of elements matters, so [N] and [N, 1] both pass.
inline void RequireElements(const InputSpec& input, int64_t count, std::string_view things) {
  Require(input.shape.elements() == count, "{} should have one element for each of the {} {}",
          input, count, things);
}

inline RowLayout RowsAlong(const InputSpec& x, int axis) {
  return {x.shape.Before(axis).elements(), x.shape[axis], x.shape.From(axis + 1).elements()};
}

inline IndexType IndexTypeOf(const InputSpec& indices) { return {indices.dtype == DType::kInt64}; }

// Looks rows up along the first axis of `table`.
inline Lookup LookupOf(const InputSpec& table, const InputSpec& indices) {
  const int64_t length = table.shape[table.Axis(0)];
  return {1, length, table.shape.From(1).elements(), indices.shape.elements(),
          IndexTypeOf(indices)};
}

// Throws unless `values` has a row of the table for each index.
inline void RequireRows(const InputSpec& values, const Lookup& lookup, DType dtype) {
  const Shape rows = {lookup.tables, lookup.count, lookup.inner};
  Require(values.dtype == dtype && values.shape.elements() == rows.elements(),
          "{} should have {} rows of {} {}", values, lookup.tables * lookup.count, lookup.inner,
          dtype);
}

}  // namespace doppio::ops
