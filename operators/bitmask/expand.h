// Reads compressed weights as dense float32, a little at a time.
#pragma once

#include <functional>

#include "doppio/kernels/layout/extent.h"
#include "doppio/operators/bitmask/bitmask_fc.h"

namespace doppio::ops {

constexpr int64_t kMaxRowsInRegisters = 4;

// BitmaskFC for up to that many rows of X. It expands the weights in registers and uses them at
// once, and checks the parts as it goes.
Kernel PrepareInRegisters(const BitmaskFCParams& params);

// A *panel* is a rectangle of the weights that fits into a cache. Its columns are a multiple of 32.
struct PanelSize {
  static constexpr int64_t kMaxRows = 256;

  int64_t rows;
  int64_t columns;

  // The extra cache line keeps the rows from all mapping to the same cache sets.
  constexpr int64_t stride() const { return columns + 16; }
  constexpr size_t bytes() const { return rows * stride() * sizeof(float); }
};

using UsePanel = std::function<void(Interval rows, Interval columns)>;

// Expands each panel of these rows and columns into `dense`, and calls `use`. The first column is a
// multiple of 8, and `w` must have passed Check.
void ExpandPanels(const BitmaskView& w, Interval rows, Interval columns, PanelSize size,
                  float* dense, const UsePanel& use);

}  // namespace doppio::ops
