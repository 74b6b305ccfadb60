// Expands a compressed matrix into the cache, a part at a time.
#if defined(DOPPIO_BITMASK_PANELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_BITMASK_PANELS_INL_H_
#undef DOPPIO_BITMASK_PANELS_INL_H_
#else
#define DOPPIO_BITMASK_PANELS_INL_H_
#endif

#include "doppio/operators/bitmask/reader-inl.h"
#include "doppio/operators/linear/gemm.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

struct PanelSize {
  int64_t rows;
  int64_t columns;

  // The extra cache line keeps the rows from all falling into the same sets.
  constexpr int64_t stride() const { return columns + 16; }
  constexpr size_t bytes() const { return rows * stride() * sizeof(float); }
};

constexpr PanelSize kPanel = {192, 512};  // For the second cache level.
constexpr PanelSize kStrip = {4, 1024};   // For the first.

struct Panel {
  Submatrix<const float> weights;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

struct Range {
  int64_t begin;
  int64_t end;
};

// Calls `use(panel)` over a part of `w`, which has been checked.
template <class Stored, class Use>
HWY_FLATTEN void ForEachPanel(const BitmaskView& w, Range rows, Range columns, PanelSize size,
                              std::byte* scratch, const Use& use) {
  auto* const dense = reinterpret_cast<float*>(scratch);
  std::array<RowReader<Stored, float>, kPanel.rows> readers;
  for (int64_t row = rows.begin; row < rows.end; row += size.rows) {
    const int64_t height = std::min(size.rows, rows.end - row);
    for (int64_t i = 0; i < height; ++i) readers[i] = {w, row + i, columns.begin};
    for (int64_t column = columns.begin; column < columns.end; column += size.columns) {
      const int64_t width = std::min(size.columns, columns.end - column);
      for (int64_t i = 0; i < height; ++i) readers[i].Expand(width, dense + i * size.stride());
      use(Panel{{dense, size.stride()}, row, height, column, width});
    }
  }
}

// y += x * transpose(strip), for `rows` of x. Three at a time leave the sums of a whole tile in
// registers. A short strip repeats its last row.
template <int kRows = 3>
HWY_NOINLINE HWY_FLATTEN void AddStripProducts(Submatrix<const float> x, int64_t rows,
                                               const Panel& strip, Submatrix<float> y) {
  constexpr int kHeight = kStrip.rows;
  std::array<const float*, kHeight> weights;
  for (int64_t i = 0; i < kHeight; ++i) {
    weights[i] = strip.weights.first + std::min(i, strip.rows - 1) * strip.weights.stride;
  }
  for (; rows >= kRows; rows -= kRows, x.first += kRows * x.stride, y.first += kRows * y.stride) {
    std::array<Vec<float>, kRows * kHeight> sums;
#pragma GCC unroll 12
    for (Vec<float>& sum : sums) sum = Splat(0.0F);
    ForEachVector<float>(0, strip.columns, [&](auto lanes) HWY_ATTR {
#pragma GCC unroll 4
      for (int i = 0; i < kHeight; ++i) {
        const Vec<float> w = lanes.Load(weights[i]);
#pragma GCC unroll 3
        for (int row = 0; row < kRows; ++row) {
          Vec<float>& sum = sums[row * kHeight + i];
          sum = MulAdd(w, lanes.Load(x.first + row * x.stride), sum);
        }
      }
    });
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kHeight; ++i) {
      if (i % kHeight >= strip.rows) continue;
      y.first[i / kHeight * y.stride + i % kHeight] += GetLane(SumOfLanes(Tag<float>(), sums[i]));
    }
  }
  if constexpr (kRows > 1) {
    if (rows > 0) AddStripProducts<kRows - 1>(x, rows, strip, y);
  }
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
