#include "doppio/kernels/reduce/reduction_walk.h"

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

constexpr int64_t kMaxWantedTasks = 64;
// Each part costs one more total for each output, so it must not be smaller than this.
constexpr int64_t kMinPartElements = 64;
// A task reads at least this many consecutive elements, so that the prefetcher keeps up.
constexpr int64_t kMinContiguous = 1024;

// Part `index` of `parts`, cut at multiples of `unit`.
Interval Part(int64_t size, int64_t unit, int64_t parts, int64_t index) {
  if (parts == 1) return {0, size};
  const int64_t units = CeilDiv(size, unit);
  return {units * index / parts * unit, std::min(units * (index + 1) / parts * unit, size)};
}

// Returns `number % base`, and leaves the quotient in `number`.
int64_t TakeDigit(int64_t& number, int64_t base) {
  if (base == 1) return 0;  // The usual case, and a division is slow.
  const int64_t digit = number % base;
  number /= base;
  return digit;
}

}  // namespace

ReductionWalk::ReductionWalk(const Shape& from, const Shape& to)
    : elements(from.elements()), outputs(to.elements()) {
  std::vector<WalkAxis> axes = MergedAxes(from, from, to);
  if (!axes.empty() && axes.back().stride_b == 0) {
    run = axes.back().size;
    axes.pop_back();
  }
  if (!axes.empty()) {
    columns = axes.back().size;
    axes.pop_back();
  }
  for (const WalkAxis& axis : axes) (axis.stride_b == 0 ? row_axes : group_axes).push_back(axis);
  rows = elements / outputs / run;

  // A power of two divides evenly among the usual thread counts.
  int64_t wanted = 1;
  while (wanted < kMaxWantedTasks && 2 * wanted * internal::kElementsPerThread <= elements)
    wanted *= 2;
  wanted = CeilDiv(wanted, outputs / columns);

  tiles = std::max(CeilDiv(columns, kMaxTile),
                   std::min({wanted, columns, columns * run / kMinContiguous}));
  tile = CeilDiv(columns, tiles);
  if (run == 1) tile = CeilDiv(tile, 16) * 16;  // Keeps vectors whole.
  tiles = CeilDiv(columns, tile);
  wanted = CeilDiv(wanted, tiles);

  row_parts = std::clamp<int64_t>(std::min(rows, rows * run / kMinPartElements), 1, wanted);
  wanted = CeilDiv(wanted, row_parts);
  run_parts = std::clamp<int64_t>(run / kMinContiguous, 1, wanted);
}

ReductionWalk::Task ReductionWalk::task(int64_t index) const {
  const int64_t run_part = TakeDigit(index, run_parts);
  const int64_t column = TakeDigit(index, tiles) * tile;
  const int64_t row_part = TakeDigit(index, row_parts);
  const Odometer group(group_axes, index);
  return {.input = group.a() + column * run,
          .output = group.b() + column,
          .width = std::min(tile, columns - column),
          .rows = Part(rows, 1, row_parts, row_part),
          .run = Part(run, 64, run_parts, run_part),
          .part = row_part * run_parts + run_part};
}

std::string_view ReductionWalk::pattern() const {
  if (outputs == 1) return "scalar";
  if (run == 1) return "per-column";
  return rows == 1 ? "per-row" : "per-channel";
}

}  // namespace doppio::ops
