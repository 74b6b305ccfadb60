// How a reduction is cut into tasks. That depends on the shapes alone, so the thread count does
// not change a bit of the result.
#pragma once

#include <string_view>

#include "doppio/kernels/layout/extent.h"
#include "doppio/kernels/layout/walk.h"

namespace doppio::ops {

// After merging, kept and reduced axes alternate. The input is walked in memory order as
//
//   [groups (kept)] x [rows (reduced)] x [columns (kept)] x [run (reduced)]
//
// where the last two are contiguous. A task takes a tile of one group's columns. When that gives
// too few tasks, rows and runs are cut into parts whose totals are combined in scratch memory.
struct ReductionWalk {
  static constexpr int64_t kMaxTile = 1024;  // Its totals stay in the L1 cache.

  struct Task {
    int64_t input;   // Offset of the tile's first column in row 0.
    int64_t output;  // Offset of its first total.
    int64_t width;
    Interval rows;
    Interval run;
    int64_t part;
  };

  // `to` broadcasts to `from`, which is not empty.
  ReductionWalk(const Shape& from, const Shape& to);

  int64_t task_count() const { return outputs / columns * row_parts * tiles * run_parts; }
  Task task(int64_t index) const;

  int64_t parts() const { return row_parts * run_parts; }
  size_t scratch_bytes() const { return parts() > 1 ? parts() * outputs * sizeof(double) : 0; }

  // The kernel's name in the profile: "scalar", "per-row", "per-column" or "per-channel".
  std::string_view pattern() const;

  int64_t elements;
  int64_t outputs;
  std::vector<WalkAxis> group_axes;
  std::vector<WalkAxis> row_axes;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t run = 1;

  int64_t tile = 1;
  int64_t tiles = 1;
  int64_t row_parts = 1;
  int64_t run_parts = 1;
};

}  // namespace doppio::ops
