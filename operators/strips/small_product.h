// A matrix product that is too small to repay blocks and panels.
#pragma once

#include "doppio/operators/strips/strips.h"

namespace doppio::ops {

// C = A * B + bias. B may be plain or in strips.
struct SmallProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  StridedMatrix a;
  const float* b;
  int64_t b_stride;      // From row to row.
  int64_t strip_stride;  // From a column to the one that is kStrip further on.
  const float* bias;     // May be null.
  float* c;
};

using SmallMultiplyFunction = void (*)(const SmallProduct&);
SmallMultiplyFunction ChooseMultiplySmall();

}  // namespace doppio::ops
