// A panel is a rectangle of a compressed matrix, expanded to dense float32 so that it fits a cache.
#if defined(DOPPIO_BITMASK_PANELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_BITMASK_PANELS_INL_H_
#undef DOPPIO_BITMASK_PANELS_INL_H_
#else
#define DOPPIO_BITMASK_PANELS_INL_H_
#endif

#include "doppio/kernels/gemm/gemm.h"
#include "doppio/kernels/layout/extent.h"
#include "doppio/operators/bitmask/reader-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// A matrix inside a larger one.
template <class T>
struct Submatrix {
  T* first;
  int64_t stride;
};

struct PanelSize {
  int64_t rows;
  int64_t columns;

  // The extra cache line keeps the rows from all mapping to the same cache sets.
  constexpr int64_t stride() const { return columns + 16; }
  constexpr size_t bytes() const { return rows * stride() * sizeof(float); }
};

constexpr PanelSize kL2Panel = {192, 512};
constexpr PanelSize kL1Panel = {4, 1024};

struct Panel {
  Submatrix<const float> weights;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

// Calls `use(panel)` over the given rows and columns of `w`, which must have passed Check.
template <class Stored, class Use>
HWY_FLATTEN void ForEachPanel(const BitmaskView& w, Interval rows, Interval columns, PanelSize size,
                              std::byte* scratch, const Use& use) {
  auto* const dense = reinterpret_cast<float*>(scratch);
  std::array<RowReader<Stored, float>, kL2Panel.rows> readers;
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

// y += x * transpose(panel) for an L1 panel. Three rows of x at a time keep all twelve sums in
// registers. A panel with fewer rows repeats its last one.
template <int kRows = 3>
HWY_NOINLINE HWY_FLATTEN void MultiplyL1Panel(Submatrix<const float> x, int64_t rows,
                                              const Panel& panel, Submatrix<float> y) {
  constexpr int kHeight = kL1Panel.rows;
  std::array<const float*, kHeight> weights;
  for (int64_t i = 0; i < kHeight; ++i) {
    weights[i] = panel.weights.first + std::min(i, panel.rows - 1) * panel.weights.stride;
  }
  for (; rows >= kRows; rows -= kRows, x.first += kRows * x.stride, y.first += kRows * y.stride) {
    std::array<Vec<float>, kRows * kHeight> sums;
#pragma GCC unroll 12
    for (Vec<float>& sum : sums) sum = Splat(0.0F);
    ForEachVector<float>(0, panel.columns, [&](auto lanes) HWY_ATTR {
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
      if (i % kHeight >= panel.rows) continue;
      y.first[i / kHeight * y.stride + i % kHeight] += GetLane(SumOfLanes(Tag<float>(), sums[i]));
    }
  }
  if constexpr (kRows > 1) {
    if (rows > 0) MultiplyL1Panel<kRows - 1>(x, rows, panel, y);
  }
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
