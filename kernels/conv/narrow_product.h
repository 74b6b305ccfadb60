// A matrix product with few columns, such as the filters of a narrow convolution.
//
// The usual micro-kernel gives each column a lane. Eight columns then fill half of one vector, and
// each element of A is loaded for a single multiply-add. Here a column gets `fold` neighbouring
// lanes, for as many consecutive terms of its sum, and those lanes are added up at the end.
#pragma once

#include <optional>

#include "doppio/kernels/gemm/config.h"

namespace doppio::ops {

struct NarrowSize {
  int64_t rows;  // Of all products with the same B.
  int64_t columns;
  // A row of A is `segments` runs of `length` consecutive elements.
  int64_t segments;
  int64_t length;
  // Whether the rows are windows that are 3 pixels wide and, within a line, a pixel apart. A's
  // row_stride is then that distance.
  bool sliding;
};

struct NarrowProduct {
  static constexpr int64_t kMaxRows = 2 * kBlockRows;

  NarrowSize size;
  // A multiple of this many rows leaves no tile partly empty.
  int64_t mr;
  // Rearranges a packed B into `folded_elements`. Null if `multiply` reads the packed B itself.
  void (*fold)(const float* packed, const NarrowSize& size, float* folded);
  int64_t folded_elements;
  // For an A with row_offsets, and at most kMaxRows rows.
  GemmFunction multiply;
};

// Nothing if this CPU has no such micro-kernel, or if a segment is too long for it.
std::optional<NarrowProduct> ChooseNarrowProduct(const NarrowSize& size);

}  // namespace doppio::ops
