// Where the parts of an 8-bit table lie, and the kernels that convert it. rowwise.h has the terms.
#pragma once

#include "doppio/kernels/lookup/lookup.h"
#include "doppio/runtime/kernel/kernel.h"

namespace doppio::ops {

enum class RowwiseFormat : uint8_t {
  kFused,
  kFusedHalf,  // The scale and the bias are float16.
  kUnfused,
};

// Those that follow the values of a row.
constexpr int64_t TrailingBytes(RowwiseFormat format) {
  if (format == RowwiseFormat::kUnfused) return 0;
  return format == RowwiseFormat::kFused ? 2 * sizeof(float) : 2 * sizeof(Float16);
}

struct ScaleBias {
  float scale;
  float bias;
};

struct RowwiseTable {
  RowwiseFormat format;
  int64_t rows;
  int64_t columns;

  int64_t stride() const { return columns + TrailingBytes(format); }
};

// (X) -> (table, the ScaleBias of each row if it is unfused). `reals` is float32 or float16. A row
// with a NaN or an infinity gets a scale that is not finite.
Kernel PrepareRowwiseQuantize(const RowwiseTable& table, DType reals);

// The reverse.
Kernel PrepareRowwiseDequantize(const RowwiseTable& table, DType reals);

// (fused table, indices) -> (float32 rows)
Kernel PrepareRowwiseGather(const RowwiseTable& table, const Lookup& lookup);

}  // namespace doppio::ops
