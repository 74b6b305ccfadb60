// What integer GEMM and direct integer convolution share: threads take blocks of rows of A, and
// multiply each by a few panels at a time.
#pragma once

#include "doppio/kernels/gemm/integer.h"
#include "doppio/kernels/gemm/partition.h"

namespace doppio::ops {

// Rows of A that are to be copied. Each may be overwritten for kSlack bytes past its end, before
// the next is written.
struct RowsToGather {
  static constexpr int64_t kSlack = 32;

  const uint8_t* a;
  int64_t a_offset;
  uint8_t zero_point;
  Interval rows;
  uint8_t* to;
  int64_t to_stride;
};

struct IntegerProducts {
  // Where one product's operands start.
  struct Offsets {
    int64_t a;
    int64_t packed;  // In bytes.
    int64_t c;
    int64_t column;  // In the scale and the shift.
  };

  GemmSize size;
  std::function<Offsets(int64_t product)> locate;
  int64_t c_stride;
  // A is a matrix with this stride, unless there is a function to gather its rows.
  int64_t a_stride = 0;
  std::function<void(const RowsToGather&)> gather;
};

// (IntegerInput...) -> (C)
Kernel PrepareIntegerProducts(const IntegerProducts& products, const Requantization& how,
                              const CpuDevice& cpu, const IntegerConfig& config);

}  // namespace doppio::ops
