// Cuts matrix products into parts for threads, by their sizes and the thread count alone.
#pragma once

#include "doppio/kernels/gemm/config.h"

namespace doppio::ops {

// `count` products of [rows, depth] by [depth, columns].
struct GemmSize {
  int64_t count;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// The columns start at a panel. Parts with another `depth_part` are further terms of the same sums.
struct GemmPart {
  int64_t product;
  Interval rows;
  Interval columns;
  int64_t depth_part;
  Interval depth;
};

class GemmPartition {
 public:
  // For a B that is already packed: many parts of at most kBlockRows, at full depth.
  static GemmPartition Fine(const GemmSize& size, int threads);

  // For parts that each pack their own B: few parts, no larger than `most` (whose count is unused).
  // The depth is cut at multiples of `depth_unit`, which must divide it.
  static GemmPartition Coarse(const GemmSize& size, const GemmSize& most, int threads,
                              int64_t depth_unit = 1);

  int64_t depth_parts() const { return depth_parts_; }
  int64_t most_columns() const { return internal::CeilDiv(panels_, column_parts_) * kPanelWidth; }
  // How many threads may get a part.
  int64_t workers(int threads) const { return std::min<int64_t>(threads, cells()); }

  // Calls `visit(part, worker)` in parallel.
  template <class Visit>
  void ForEachPart(const Visit& visit) const {
    ParallelForDynamic(cells(), Work() / cells(), [&](Share share) {
      for (int64_t cell = share.begin; cell < share.end;) {
        const int64_t subparts = std::min(subparts_ - cell % subparts_, share.end - cell);
        const GemmPart part = PartAt(cell, subparts);
        if (part.rows.size() > 0 && part.columns.size() > 0) visit(part, share.worker);
        cell += subparts;
      }
    });
  }

 private:
  explicit GemmPartition(const GemmSize& size) : size_(size), panels_(PanelsOf(size.columns)) {}

  // Cells are numbered by product, depth, columns, rows and last by subpart. A thread's cells are
  // neighbours, and the subparts among them are joined into one part.
  int64_t cells() const {
    return size_.count * depth_parts_ * column_parts_ * row_parts_ * subparts_;
  }
  GemmPart PartAt(int64_t cell, int64_t subparts) const;
  // In the elements that ParallelFor counts.
  int64_t Work() const;

  GemmSize size_;
  int64_t panels_;
  int64_t depth_unit_ = 1;
  int64_t depth_parts_ = 1;
  int64_t column_parts_ = 1;
  int64_t row_parts_ = 1;
  int64_t subparts_ = 1;
};

}  // namespace doppio::ops
