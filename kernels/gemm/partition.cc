#include "doppio/kernels/gemm/partition.h"

#include <utility>

namespace doppio::ops {
namespace {

using internal::CeilDiv;

// Returns how many threads should share the columns of C. Each thread reads all of its rows of A
// and of its columns of B.
int64_t ThreadsAcross(const GemmSize& size, int threads) {
  // In multiply-adds. Rows cost more, as another core has written them, and will read those of C.
  constexpr int64_t kReadA = 48;
  constexpr int64_t kReadB = 16;
  const auto cost = [&](int64_t parts) {
    const int64_t rows = CeilDiv(size.rows, threads / parts);
    const int64_t columns = CeilDiv(PanelsOf(size.columns), parts) * kPanelWidth;
    return rows * columns + kReadA * rows + kReadB * columns;
  };
  int64_t best = 1;
  for (int64_t parts = 2; parts <= threads; ++parts) {
    if (threads % parts == 0 && cost(parts) < cost(best)) best = parts;
  }
  return best;
}

}  // namespace

GemmPartition GemmPartition::Fine(const GemmSize& size, int threads) {
  GemmPartition grid(size);
  const int sharing = size.count >= threads || grid.Work() < 2 * internal::kElementsPerThread
                          ? 1
                          : static_cast<int>(CeilDiv(threads, size.count));
  grid.column_parts_ = ThreadsAcross(size, sharing);
  const int64_t down = sharing / grid.column_parts_;
  grid.row_parts_ = down * CeilDiv(size.rows, down * kBlockRows);
  grid.subparts_ = CeilDiv(grid.most_columns(), kMaxNr);
  return grid;
}

GemmPartition GemmPartition::Coarse(const GemmSize& size, const GemmSize& most, int threads,
                                    int64_t depth_unit) {
  GemmPartition grid(size);
  grid.depth_unit_ = depth_unit;
  grid.row_parts_ = CeilDiv(size.rows, most.rows);
  grid.column_parts_ = CeilDiv(size.columns, most.columns);
  grid.depth_parts_ = CeilDiv(size.depth / depth_unit, most.depth / depth_unit);

  // Until the threads have equal work, cut once more where that costs least. Across the rows it
  // packs B again, across the columns it reads A again, and across the depth it adds another C.
  struct Axis {
    int64_t* parts;
    int64_t length;
    int64_t most_parts;
    int64_t cost;

    int64_t Gain() const { return *parts < most_parts ? 1 + length / *parts / cost : 0; }
  };
  constexpr int64_t kMaxPartialSums = 4 << 20;
  const int64_t most_depth_parts =
      std::min(size.depth / depth_unit, kMaxPartialSums / (size.count * size.rows * size.columns));
  const Axis axes[] = {{&grid.column_parts_, size.columns, grid.panels_, 3},
                       {&grid.row_parts_, size.rows, size.rows / 8, 6},
                       {&grid.depth_parts_, size.depth, most_depth_parts, 48}};
  const int64_t most_cells = grid.Work() / internal::kElementsPerThread;
  const auto uneven = [&] {
    return 8 * grid.cells() <= 7 * threads * CeilDiv(grid.cells(), threads);
  };
  while (uneven() && grid.cells() < most_cells) {
    const Axis& best = *std::ranges::max_element(axes, {}, &Axis::Gain);
    if (best.Gain() == 0) break;
    ++*best.parts;
  }
  return grid;
}

// A product of few rows takes as long as it takes to read B.
int64_t GemmPartition::Work() const {
  return size_.count * std::max<int64_t>(size_.rows, 8) * panels_ * size_.depth;
}

GemmPart GemmPartition::PartAt(int64_t cell, int64_t subparts) const {
  const auto take_digit = [&](int64_t base) {
    return base == 1 ? 0 : std::exchange(cell, cell / base) % base;
  };
  const auto cut = [](int64_t length, int64_t parts, int64_t first, int64_t count) {
    return parts == 1 ? Interval{0, length}
                      : Interval{length * first / parts, length * (first + count) / parts};
  };
  const int64_t subpart = take_digit(subparts_);
  const Interval rows = cut(size_.rows, row_parts_, take_digit(row_parts_), 1);
  const Interval panels = cut(panels_, column_parts_ * subparts_,
                              take_digit(column_parts_) * subparts_ + subpart, subparts);
  const int64_t depth_part = take_digit(depth_parts_);
  const Interval units = cut(size_.depth / depth_unit_, depth_parts_, depth_part, 1);
  return {cell,
          rows,
          {panels.begin * kPanelWidth, std::min(panels.end * kPanelWidth, size_.columns)},
          depth_part,
          {units.begin * depth_unit_, units.end * depth_unit_}};
}

}  // namespace doppio::ops
