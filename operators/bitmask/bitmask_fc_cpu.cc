// With a few rows of X, the weights are expanded in registers and used at once. With more, a panel
// of weights is expanded into the cache and multiplied as a dense matrix.
#include <atomic>

#include "doppio/kernels/reduce/reduction.h"
#include "doppio/operators/bitmask/bitmask_fc.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/bitmask/bitmask_fc_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/bitmask/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using internal::CeilDiv;

constexpr int64_t kMaxRowsInRegisters = 4;
// A longer sum is split into partial sums, to keep its rounding error within GEMM's bound.
constexpr int64_t kPanelsPerSum = 128;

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

// Threads own rows of W, and so columns of Y.
template <class Stored>
Kernel InPanels(const BitmaskFCParams& params, const CpuDevice& cpu) {
  // A GEMM first packs its operands, which only pays for many rows of X. A few rows stay in the
  // cache, and are multiplied in place by small panels.
  const bool small_panels = params.m <= 48 && params.m * params.w.columns <= 96 << 10;
  const PanelSize size = small_panels ? kL1Panel : kL2Panel;
  const int64_t part_columns = kPanelsPerSum * size.columns;
  const int64_t parts = std::max<int64_t>(CeilDiv(params.w.columns, part_columns), 1);
  const auto run = [=](const Buffers& io) HWY_ATTR {
    const BitmaskView w(params.w, io, 1);
    w.Check();
    const int64_t n = params.w.rows;
    const int64_t k = params.w.columns;
    std::atomic<bool> failed = false;
    ParallelFor(n, params.m * k, [&](Share share) HWY_ATTR {
      float* const y = io.out<float>(0);
      for (int64_t row = 0; row < parts * params.m; ++row) {
        float* first = y + row * n + share.begin;
        if (params.bias && row < params.m) {
          std::copy_n(io.in<float>(5) + share.begin, share.end - share.begin, first);
        } else {
          std::fill_n(first, share.end - share.begin, 0.0F);
        }
      }
      const auto multiply = [&](const Panel& panel) HWY_ATTR {
        const Submatrix<const float> x = {io.in<float>(0) + panel.first_column, k};
        const Submatrix<float> sums = {
            y + panel.first_column / part_columns * params.m * n + panel.first_row, n};
        if (small_panels) return MultiplyL1Panel(x, params.m, panel, sums);
        const MatrixView weights = {panel.weights.first, 1, panel.weights.stride};
        if (!OneDnnSgemm(
                {params.m, panel.columns, panel.rows, {x.first, k}, weights, sums.first, n},
                /*accumulate=*/true))
          failed = true;
      };
      ForEachPanel<Stored>(w, {share.begin, share.end}, {0, k}, size,
                           io.scratch + share.worker * size.bytes(), multiply);
    });
    Require(!failed, "out of memory: a matrix product could not allocate its buffers");
  };
  return SummingParts({small_panels ? "small panels" : "panels", run, cpu.threads * size.bytes()},
                      parts, params.m * params.w.rows, cpu);
}

// dX = dY * W. Threads own columns of both.
template <class Stored>
Kernel GradientInPanels(const BitmaskFCParams& params, const CpuDevice& cpu) {
  constexpr int64_t kPartRows = kPanelsPerSum * kL2Panel.rows;
  const auto run = [=](const Buffers& io) HWY_ATTR {
    const BitmaskView w(params.w, io, 1);
    w.Check();
    const int64_t n = params.w.rows;
    const int64_t k = params.w.columns;
    if (params.m == 0) return;
    if (n == 0) std::fill_n(io.out<float>(0), params.m * k, 0.0F);
    std::atomic<bool> failed = false;
    ParallelFor(CeilDiv(k, kWordColumns), params.m * n * kWordColumns, [&](Share share) HWY_ATTR {
      const auto multiply = [&](const Panel& panel) {
        const auto product = [&](float* c, int64_t stride, bool accumulate) {
          const MatrixView dy = {io.in<float>(5) + panel.first_row, n};
          const MatrixView weights = {panel.weights.first, panel.weights.stride};
          if (!OneDnnSgemm({params.m, panel.rows, panel.columns, dy, weights, c, stride},
                           accumulate))
            failed = true;
        };
        const auto [part, row] = std::div(panel.first_row, kPartRows);
        float* const dx = io.out<float>(0) + part * params.m * k + panel.first_column;
        if (params.m > 1 || row == 0) return product(dx, k, /*accumulate=*/row > 0);
        // For a single row, oneDNN would add each term straight to dX, which loses accuracy.
        std::array<float, kL2Panel.columns> sums;
        product(sums.data(), kL2Panel.columns, /*accumulate=*/false);
        for (int64_t i = 0; i < panel.columns; ++i) dx[i] += sums[i];
      };
      const Interval columns = {share.begin * kWordColumns, std::min(share.end * kWordColumns, k)};
      std::byte* scratch = io.scratch + share.worker * kL2Panel.bytes();
      ForEachPanel<Stored>(w, {0, n}, columns, kL2Panel, scratch, multiply);
    });
    Require(!failed, "out of memory: a matrix product could not allocate its buffers");
  };
  return SummingParts({"panels", run, cpu.threads * kL2Panel.bytes()},
                      CeilDiv(params.w.rows, kPartRows), params.m * params.w.columns, cpu);
}

Kernel ProductKernel(const BitmaskFCParams& params, const CpuDevice& cpu) {
  return kWeightTypes.Visit(params.w.dtype, [&]<class Stored>(Stored) {
    return params.m <= kMaxRowsInRegisters ? InRegisters<Stored>(params)
                                           : InPanels<Stored>(params, cpu);
  });
}

Kernel GradientKernel(const BitmaskFCParams& params, const CpuDevice& cpu) {
  return kWeightTypes.Visit(
      params.w.dtype, [&]<class Stored>(Stored) { return GradientInPanels<Stored>(params, cpu); });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(ProductKernel);
HWY_EXPORT(GradientKernel);

Kernel BitmaskFC::Cpu(const BitmaskFCParams& params, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(ProductKernel)(params, cpu);
}

Kernel BitmaskFCGradient::Cpu(const BitmaskFCParams& params, const CpuDevice& cpu) {
  const Kernel product = HWY_DYNAMIC_DISPATCH(GradientKernel)(params, cpu);
  if (!params.bias) return product;
  const Slot dy = In(5);
  Chain chain;
  chain.Add(product, {Chain::None(), In(1), In(2), In(3), Chain::None(), dy}, {Out(0)});
  chain.Add(PrepareReduction(params.BiasGradient(), cpu), {dy}, {Out(1)});
  return chain.Finish(product.name);
}

}  // namespace doppio::ops
#endif
