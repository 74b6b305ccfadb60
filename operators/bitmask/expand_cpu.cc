#include <atomic>

#include "doppio/operators/bitmask/expand.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/bitmask/expand_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/bitmask/reader-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using internal::CeilDiv;

// Rows of X, zero-padded to a multiple of kWordColumns, with the bias and the output.
struct Batch {
  const float* x;
  int64_t rows;
  int64_t stride;
  const float* bias;
  float* y;
};

// Multiplies the batch by a share of W's rows. Returns whether their masks match their offsets;
// checking that here saves a separate pass.
template <class Stored, int kRows = kMaxRowsInRegisters>
HWY_NOINLINE HWY_FLATTEN bool DotRows(const BitmaskView& w, const Share share, const Batch batch) {
  if constexpr (kRows > 1) {
    if (batch.rows < kRows) return DotRows<Stored, kRows - 1>(w, share, batch);
  }
  using Reader = RowReader<Stored, float>;
  using V = hn::Vec<CompressTag<float>>;
  const CompressTag<float> tag;
  // Each lane sums at most 512 terms in float32, to bound the rounding error.
  constexpr int64_t kColumnsPerSum = 512 * hn::MaxLanes(CompressTag<float>());
  // Enough accumulators to hide the FMA latency. The last readers may repeat the share's last row.
  constexpr int kReaders = kRows == 1 ? 4 : 2;
  const int64_t step = CeilDiv(share.end - share.begin, kReaders);
  for (int64_t first = share.begin; first < share.begin + step; ++first) {
    const auto row_of = [&](int reader) { return std::min(first + reader * step, share.end - 1); };
    std::array<Reader, kReaders> readers;
    for (int i = 0; i < kReaders; ++i) {
      if (!w.StartsInside(row_of(i))) return false;
      readers[i] = {w, row_of(i), 0};
    }
    std::array<double, kReaders* kRows> totals = {};
    for (int64_t start = 0; start < w.layout.columns; start += kColumnsPerSum) {
      std::array<V, kReaders * kRows> sums;
#pragma GCC unroll 8
      for (V& sum : sums) sum = Zero(tag);
      Reader::Read(std::span(readers), std::min(kColumnsPerSum, w.layout.columns - start),
                   [&, x = batch.x + start](size_t i, int64_t column, V weights) HWY_ATTR {
#pragma GCC unroll 8
                     for (int row = 0; row < kRows; ++row) {
                       V& sum = sums[i * kRows + row];
                       sum = MulAdd(weights, Load(tag, x + row * batch.stride + column), sum);
                     }
                   });
#pragma GCC unroll 8
      for (int i = 0; i < kReaders * kRows; ++i) totals[i] += GetLane(SumOfLanes(tag, sums[i]));
    }
#pragma GCC unroll 8
    for (int i = 0; i < kReaders * kRows; ++i) {
      const int64_t n = row_of(i / kRows);
      if (readers[i / kRows].position() != w.RowEnd(n)) return false;
      batch.y[i % kRows * w.layout.rows + n] =
          static_cast<float>(totals[i] + (batch.bias ? batch.bias[n] : 0));
    }
  }
  return true;
}

template <class Stored>
Kernel InRegisters(const BitmaskFCParams& params) {
  // The extra cache line keeps rows of 4 KiB from all mapping to one cache set.
  const int64_t stride = CeilDiv(params.w.columns, kWordColumns) * kWordColumns + 16;
  const auto run = [=](const Buffers& io) HWY_ATTR {
    const BitmaskView w(params.w, io, 1);
    const int64_t k = params.w.columns;
    auto* padded = reinterpret_cast<float*>(io.scratch);
    for (int64_t row = 0; row < params.m; ++row) {
      std::fill_n(std::copy_n(io.in<float>(0) + row * k, k, padded + row * stride), stride - k,
                  0.0F);
    }
    std::atomic<bool> valid = true;
    ParallelForDynamic(params.w.rows, params.m * stride, [&](Share share) HWY_ATTR {
      const Batch batch = {padded, params.m, stride, io.in<float>(5), io.out<float>(0)};
      if (!DotRows<Stored>(w, share, batch)) valid = false;
    });
    if (!valid) w.Check();
  };
  return {"in registers", run, params.m * stride * sizeof(float)};
}

template <class Stored>
HWY_FLATTEN void ExpandPanelsOf(const BitmaskView& w, Interval rows, Interval columns,
                                PanelSize size, float* dense, const UsePanel& use) {
  std::array<RowReader<Stored, float>, PanelSize::kMaxRows> readers;
  for (int64_t row = rows.begin; row < rows.end; row += size.rows) {
    const int64_t height = std::min(size.rows, rows.end - row);
    for (int64_t i = 0; i < height; ++i) readers[i] = {w, row + i, columns.begin};
    for (int64_t column = columns.begin; column < columns.end; column += size.columns) {
      const int64_t width = std::min(size.columns, columns.end - column);
      for (int64_t i = 0; i < height; ++i) readers[i].Expand(width, dense + i * size.stride());
      use({row, row + height}, {column, column + width});
    }
  }
}

void ExpandAnyPanels(const BitmaskView& w, Interval rows, Interval columns, PanelSize size,
                     float* dense, const UsePanel& use) {
  kWeightTypes.Visit(w.layout.dtype, [&]<class Stored>(Stored) {
    ExpandPanelsOf<Stored>(w, rows, columns, size, dense, use);
  });
}

Kernel InRegistersKernel(const BitmaskFCParams& params) {
  return kWeightTypes.Visit(params.w.dtype,
                            [&]<class Stored>(Stored) { return InRegisters<Stored>(params); });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(InRegistersKernel);
HWY_EXPORT(ExpandAnyPanels);

Kernel PrepareInRegisters(const BitmaskFCParams& params) {
  return HWY_DYNAMIC_DISPATCH(InRegistersKernel)(params);
}

void ExpandPanels(const BitmaskView& w, Interval rows, Interval columns, PanelSize size,
                  float* dense, const UsePanel& use) {
  HWY_DYNAMIC_DISPATCH(ExpandAnyPanels)(w, rows, columns, size, dense, use);
}

}  // namespace doppio::ops
#endif
