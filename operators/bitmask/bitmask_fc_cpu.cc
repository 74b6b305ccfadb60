// A few rows of X meet each weight in registers. More share a panel of weights that is expanded
// into the cache, and multiplied as a dense one.
#include <atomic>

#include "doppio/operators/bitmask/bitmask_fc.h"
#include "doppio/operators/reduce/reduction.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/bitmask/bitmask_fc_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/bitmask/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using internal::CeilDiv;

constexpr int64_t kMostRowsInRegisters = 4;
// Beyond this many panels, a sum is made in parts, or it could miss the promised accuracy.
constexpr int64_t kPanelsPerSum = 128;

int64_t WholeWords(int64_t columns) { return CeilDiv(columns, kWordColumns) * kWordColumns; }

// Some rows of X, padded to whole words, and what they are multiplied into.
struct Batch {
  const float* x;
  int64_t rows;
  int64_t stride;
  const float* bias;
  float* y;
};

// Multiplies the batch by a share of W's rows. Returns whether those agree with their offsets,
// which this way costs no pass of its own.
template <class Stored, int kRows = kMostRowsInRegisters>
HWY_NOINLINE HWY_FLATTEN bool DotRows(const BitmaskView& w, const Share share, const Batch batch) {
  if constexpr (kRows > 1) {
    if (batch.rows < kRows) return DotRows<Stored, kRows - 1>(w, share, batch);
  }
  using Reader = RowReader<Stored, float>;
  using V = hn::Vec<GroupTag<float>>;
  const GroupTag<float> tag;
  // More terms in a lane could miss the promised accuracy.
  constexpr int64_t kColumnsPerSum = 512 * hn::MaxLanes(GroupTag<float>());
  // Enough sums to hide the latency of a product. The last reader may repeat the share's last row.
  constexpr int kReaders = kRows == 1 ? 4 : 2;
  const int64_t apart = CeilDiv(share.end - share.begin, kReaders);
  for (int64_t first = share.begin; first < share.begin + apart; ++first) {
    const auto row_of = [&](int reader) { return std::min(first + reader * apart, share.end - 1); };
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
Kernel InRegisters(const BitmaskFCPlan& plan) {
  // The extra cache line keeps rows of 4 KiB from all falling into one set.
  const int64_t stride = WholeWords(plan.w.columns) + 16;
  const auto run = [=](const Buffers& io) HWY_ATTR {
    const BitmaskView w(plan.w, io, 1);
    const int64_t k = plan.w.columns;
    auto* padded = reinterpret_cast<float*>(io.scratch);
    for (int64_t row = 0; row < plan.m; ++row) {
      std::fill_n(std::copy_n(io.in<float>(0) + row * k, k, padded + row * stride), stride - k,
                  0.0F);
    }
    std::atomic<bool> agree = true;
    ParallelForDynamic(plan.w.rows, plan.m * stride, [&](Share share) HWY_ATTR {
      const Batch batch = {padded, plan.m, stride, io.in<float>(5), io.out<float>(0)};
      if (!DotRows<Stored>(w, share, batch)) agree = false;
    });
    if (!agree) w.Check();
  };
  return {"in registers", run, plan.m * stride * sizeof(float)};
}

// Threads own rows of W, and so columns of Y.
template <class Stored>
Kernel InPanels(const BitmaskFCPlan& plan, const CpuDevice& cpu) {
  // oneDNN first copies both operands, which only pays for many rows of X. A few stay in the cache,
  // and can pass over a narrow strip where they lie.
  const bool strips = plan.m <= 48 && plan.m * plan.w.columns <= 96 << 10;
  const PanelSize size = strips ? kStrip : kPanel;
  const int64_t part_columns = kPanelsPerSum * size.columns;
  const int64_t parts = std::max<int64_t>(CeilDiv(plan.w.columns, part_columns), 1);
  const auto run = [=](const Buffers& io) HWY_ATTR {
    const BitmaskView w(plan.w, io, 1);
    w.Check();
    const int64_t n = plan.w.rows;
    const int64_t k = plan.w.columns;
    std::atomic<bool> failed = false;
    ParallelFor(n, plan.m * k, [&](Share share) HWY_ATTR {
      float* const y = io.out<float>(0);
      for (int64_t row = 0; row < parts * plan.m; ++row) {
        float* first = y + row * n + share.begin;
        if (plan.bias && row < plan.m) {
          std::copy_n(io.in<float>(5) + share.begin, share.end - share.begin, first);
        } else {
          std::fill_n(first, share.end - share.begin, 0.0F);
        }
      }
      const auto multiply = [&](const Panel& panel) HWY_ATTR {
        const Submatrix<const float> x = {io.in<float>(0) + panel.first_column, k};
        const Submatrix<float> sums = {
            y + panel.first_column / part_columns * plan.m * n + panel.first_row, n};
        if (strips) return AddStripProducts(x, plan.m, panel, sums);
        const Gemm gemm = {.m = plan.m, .k = panel.columns, .n = panel.rows, .transpose_b = true};
        if (!MultiplyInto(gemm, x, panel.weights, 1, sums)) failed = true;
      };
      ForEachPanel<Stored>(w, {share.begin, share.end}, {0, k}, size,
                           io.scratch + share.worker * size.bytes(), multiply);
    });
    Require(!failed, "out of memory");
  };
  return SummingParts({strips ? "strips" : "panels", run, cpu.threads * size.bytes()}, parts,
                      plan.m * plan.w.rows, cpu);
}

// dX = dY * W. Threads own columns of both.
template <class Stored>
Kernel GradientInPanels(const BitmaskFCPlan& plan, const CpuDevice& cpu) {
  constexpr int64_t kPartRows = kPanelsPerSum * kPanel.rows;
  const auto run = [=](const Buffers& io) HWY_ATTR {
    const BitmaskView w(plan.w, io, 1);
    w.Check();
    const int64_t n = plan.w.rows;
    const int64_t k = plan.w.columns;
    if (plan.m == 0) return;
    if (n == 0) std::fill_n(io.out<float>(0), plan.m * k, 0.0F);
    std::atomic<bool> failed = false;
    ParallelFor(CeilDiv(k, kWordColumns), plan.m * n * kWordColumns, [&](Share share) HWY_ATTR {
      const auto multiply = [&](const Panel& panel) {
        const Gemm gemm = {.m = plan.m, .k = panel.rows, .n = panel.columns};
        const Submatrix<const float> dy = {io.in<float>(5) + panel.first_row, n};
        const auto [part, row] = std::div(panel.first_row, kPartRows);
        float* const dx = io.out<float>(0) + part * plan.m * k + panel.first_column;
        if (plan.m > 1 || row == 0) {
          if (!MultiplyInto(gemm, dy, panel.weights, row > 0 ? 1 : 0, {dx, k})) failed = true;
          return;
        }
        // For a single row, oneDNN would add each term to dX by itself.
        std::array<float, kPanel.columns> sums;
        if (!MultiplyInto(gemm, dy, panel.weights, 0, {sums.data(), kPanel.columns})) failed = true;
        for (int64_t i = 0; i < panel.columns; ++i) dx[i] += sums[i];
      };
      const Range columns = {share.begin * kWordColumns, std::min(share.end * kWordColumns, k)};
      std::byte* scratch = io.scratch + share.worker * kPanel.bytes();
      ForEachPanel<Stored>(w, {0, n}, columns, kPanel, scratch, multiply);
    });
    Require(!failed, "out of memory");
  };
  return SummingParts({"panels", run, cpu.threads * kPanel.bytes()},
                      CeilDiv(plan.w.rows, kPartRows), plan.m * plan.w.columns, cpu);
}

Kernel ProductKernel(const BitmaskFCPlan& plan, const CpuDevice& cpu) {
  return kWeightTypes.Visit(plan.w.dtype, [&]<class Stored>(Stored) {
    return plan.m <= kMostRowsInRegisters ? InRegisters<Stored>(plan) : InPanels<Stored>(plan, cpu);
  });
}

Kernel GradientKernel(const BitmaskFCPlan& plan, const CpuDevice& cpu) {
  return kWeightTypes.Visit(
      plan.w.dtype, [&]<class Stored>(Stored) { return GradientInPanels<Stored>(plan, cpu); });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(ProductKernel);
HWY_EXPORT(GradientKernel);

Kernel BitmaskFC::Cpu(const BitmaskFCPlan& plan, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(ProductKernel)(plan, cpu);
}

Kernel BitmaskFCGradient::Cpu(const BitmaskFCPlan& plan, const CpuDevice& cpu) {
  const Kernel product = HWY_DYNAMIC_DISPATCH(GradientKernel)(plan, cpu);
  if (!plan.bias) return product;
  const Slot dy = Chain::In(5);
  Chain chain;
  chain.Add(product, {Chain::None(), Chain::In(1), Chain::In(2), Chain::In(3), Chain::None(), dy},
            {Chain::Out(0)});
  chain.Add(PrepareReduction(plan.BiasGradient(), cpu), {dy}, {Chain::Out(1)});
  return chain.Finish(product.name);
}

}  // namespace doppio::ops
#endif
