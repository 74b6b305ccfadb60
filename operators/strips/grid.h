// Cutting matrix products into parts for threads. The cut follows from the sizes and the thread
// count alone.
#pragma once

#include "doppio/operators/strips/strips.h"

namespace doppio::ops {

// `count` products of [rows, depth] by [depth, columns].
struct ProductSize {
  int64_t count;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// The columns start at a strip. Parts with another `depth_part` are further terms of the same sums.
struct ProductPart {
  int64_t product;
  Interval rows;
  Interval columns;
  int64_t depth_part;
  Interval depth;
};

class ProductGrid {
 public:
  // For a right factor that is already packed: many parts of at most kBlockRows, at full depth.
  static ProductGrid Fine(const ProductSize& size, int threads);

  // For parts that each pack their own: few, and no larger than `most`, whose count is unused. The
  // depth is cut at multiples of `depth_unit`, which divides it.
  static ProductGrid Coarse(const ProductSize& size, const ProductSize& most, int threads,
                            int64_t depth_unit = 1);

  int64_t depth_parts() const { return depth_parts_; }
  int64_t most_columns() const { return internal::CeilDiv(strips_, column_parts_) * kStrip; }
  // Those that may have a part.
  int64_t workers(int threads) const { return std::min<int64_t>(threads, cells()); }

  // Calls `visit(part, worker)` in parallel.
  template <class Visit>
  void ForEachPart(const Visit& visit) const {
    ParallelForDynamic(cells(), Work() / cells(), [&](Share share) {
      for (int64_t cell = share.begin; cell < share.end;) {
        const int64_t panels = std::min(panels_ - cell % panels_, share.end - cell);
        const ProductPart part = PartAt(cell, panels);
        if (part.rows.size() > 0 && part.columns.size() > 0) visit(part, share.worker);
        cell += panels;
      }
    });
  }

 private:
  explicit ProductGrid(const ProductSize& size) : size_(size), strips_(StripsOf(size.columns)) {}

  // Cells are numbered by product, depth, columns, rows and last by panel. A thread's cells are
  // neighbours, and the panels among them are joined into one part.
  int64_t cells() const {
    return size_.count * depth_parts_ * column_parts_ * row_parts_ * panels_;
  }
  ProductPart PartAt(int64_t cell, int64_t panels) const;
  // In the elements that ParallelFor counts.
  int64_t Work() const;

  ProductSize size_;
  int64_t strips_;
  int64_t depth_unit_ = 1;
  int64_t depth_parts_ = 1;
  int64_t column_parts_ = 1;
  int64_t row_parts_ = 1;
  int64_t panels_ = 1;
};

// The whole product on all threads, which changes no bit.
void MultiplyInParallel(MultiplyFunction multiply, const StripProduct& product, int threads);

}  // namespace doppio::ops
