#include "doppio/kernels/softmax/softmax.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/softmax/softmax_cpu.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/fold-inl.h"
#include "doppio/kernels/simd/math-inl.h"
#include "doppio/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Each pass goes over a block of rows before the next starts. One short row is a single chain of
// dependent steps; a block gives the processor several to overlap.
constexpr int64_t kMaxBlockRows = 16;
using PerRow = std::array<float, kMaxBlockRows>;

// Calls `block(offset, rows)` in parallel, on blocks that fit the L1 cache where a row does.
template <class Block>
void ForRowBlocks(Shape::Matrix matrix, const Block& block) {
  const int64_t block_rows = std::clamp<int64_t>(2048 / matrix.columns, 1, kMaxBlockRows);
  const int64_t cost = 2 * block_rows * std::max(matrix.columns, kLanes<float>);
  ParallelForDynamic(internal::CeilDiv(matrix.rows, block_rows), cost, [&](Share share) HWY_ATTR {
    for (int64_t row = share.begin * block_rows; row < share.end * block_rows; row += block_rows) {
      block(row * matrix.columns, std::min(block_rows, matrix.rows - row));
    }
  });
}

constexpr int64_t kMaxShortRow = 4 * kLanes<float>;

// For kLanes short rows, one in each lane. Exp turns a NaN into 0, but then the row's maximum is
// not finite, and the whole row comes to 0 / 0.
HWY_FLATTEN void SoftmaxInLanes(const float* x, int64_t width, float* y) {
  std::array<Vec<float>, kMaxShortRow> storage;
  LoadColumns(x, width, storage.data());
  const std::span columns(storage.data(), width);

  Vec<float> maximum = Splat(MaxFold<float>::kIdentity);
  for (const Vec<float> column : columns) maximum = MaxFold<float>::Combine(maximum, column);
  Vec<float> sum = Splat(0.0F);
  for (int64_t i = 0; i < width; ++i) {
    // This loop leaves the memory idle, so it fetches the next rows.
    hwy::Prefetch(x + (width + i) * kLanes<float>);
    hwy::Prefetch(y + (width + i) * kLanes<float>);
    columns[i] = Exp(hn::Sub(columns[i], maximum));
    sum = hn::Add(sum, columns[i]);
  }
  const Vec<float> scale = hn::Div(Splat(1.0F), sum);
  for (Vec<float>& column : columns) column = hn::Mul(column, scale);
  StoreColumns(storage.data(), width, y);
}

HWY_FLATTEN void SoftmaxBlock(const float* x, int64_t rows, int64_t columns, float* y) {
  for (; columns <= kMaxShortRow && rows >= kLanes<float>; rows -= kLanes<float>) {
    SoftmaxInLanes(x, columns, y);
    x += kLanes<float> * columns;
    y += kLanes<float> * columns;
  }
  PerRow maxima;
  for (int64_t r = 0; r < rows; ++r) {
    maxima[r] = FoldRange<MaxFold<float>>(r * columns, (r + 1) * columns,
                                          [&](auto lanes) HWY_ATTR { return lanes.Load(x); });
  }
  PerRow sums;
  for (int64_t r = 0; r < rows; ++r) {
    const Vec<float> maximum = Splat(maxima[r]);
    sums[r] = static_cast<float>(
        FoldRange<SumFold<float>>(r * columns, (r + 1) * columns, [&](auto lanes) HWY_ATTR {
          const Vec<float> power = Exp(hn::Sub(lanes.Load(x), maximum));
          lanes.Store(power, y);
          return power;
        }));
  }
  for (int64_t r = 0; r < rows; ++r) {
    const Vec<float> scale = Splat(1 / sums[r]);
    ForEachVector<float>(r * columns, (r + 1) * columns, [&](auto lanes) HWY_ATTR {
      lanes.Store(hn::Mul(lanes.Load(y), scale), y);
    });
  }
}

// A short row stays in registers from its sum to its result: `kWhole` vectors and a last one.
template <int64_t kWhole = kMaxShortRow / kLanes<float> - 1>
HWY_FLATTEN void ShortRowGradients(const float* y, const float* dy, int64_t rows, int64_t width,
                                   float* dx) {
  constexpr int64_t kWholeElements = kWhole * kLanes<float>;
  if constexpr (kWhole > 0) {
    if (width <= kWholeElements) return ShortRowGradients<kWhole - 1>(y, dy, rows, width, dx);
  }
  const auto for_each_vector = [&](const auto& body) HWY_ATTR {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kWhole; ++i) body(i, FullLanes<float>{i * kLanes<float>});
    body(kWhole, PartialLanes<float>{kWholeElements, width - kWholeElements});
  };
  for (; rows > 0; --rows, y += width, dy += width, dx += width) {
    std::array<Vec<float>, kWhole + 1> ys;
    std::array<Vec<float>, kWhole + 1> dys;
    Vec<float> dot = Splat(0.0F);
    for_each_vector([&](int64_t i, auto lanes) HWY_ATTR {
      ys[i] = lanes.Load(y);
      dys[i] = lanes.Load(dy);
      dot = hn::MulAdd(ys[i], dys[i], dot);
    });
    dot = hn::SumOfLanes(Tag<float>(), dot);
    for_each_vector([&](int64_t i, auto lanes)
                        HWY_ATTR { lanes.Store(hn::Mul(ys[i], hn::Sub(dys[i], dot)), dx); });
  }
}

HWY_FLATTEN void SoftmaxGradientBlock(const float* y, const float* dy, int64_t rows,
                                      int64_t columns, float* dx) {
  if (columns <= kMaxShortRow) return ShortRowGradients(y, dy, rows, columns, dx);
  PerRow dots;
  for (int64_t r = 0; r < rows; ++r) {
    dots[r] = static_cast<float>(FoldRange<SumFold<float>>(
        r * columns, (r + 1) * columns,
        [&](auto lanes) HWY_ATTR { return hn::Mul(lanes.Load(y), lanes.Load(dy)); }));
  }
  for (int64_t r = 0; r < rows; ++r) {
    const Vec<float> dot = Splat(dots[r]);
    ForEachVector<float>(r * columns, (r + 1) * columns, [&](auto lanes) HWY_ATTR {
      lanes.Store(hn::Mul(lanes.Load(y), hn::Sub(lanes.Load(dy), dot)), dx);
    });
  }
}

Kernel SoftmaxKernel(Shape::Matrix matrix) {
  return {"rows", [matrix](const Buffers& io) HWY_ATTR {
            ForRowBlocks(matrix, [&](int64_t offset, int64_t rows) HWY_ATTR {
              SoftmaxBlock(io.in<float>(0) + offset, rows, matrix.columns,
                           io.out<float>(0) + offset);
            });
          }};
}

Kernel SoftmaxGradientKernel(Shape::Matrix matrix) {
  return {"rows", [matrix](const Buffers& io) HWY_ATTR {
            ForRowBlocks(matrix, [&](int64_t offset, int64_t rows) HWY_ATTR {
              SoftmaxGradientBlock(io.in<float>(0) + offset, io.in<float>(1) + offset, rows,
                                   matrix.columns, io.out<float>(0) + offset);
            });
          }};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(SoftmaxKernel);
HWY_EXPORT(SoftmaxGradientKernel);

Kernel PrepareSoftmax(Shape::Matrix matrix, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(SoftmaxKernel)(matrix);
}

Kernel PrepareSoftmaxGradient(Shape::Matrix matrix, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(SoftmaxGradientKernel)(matrix);
}

}  // namespace doppio::ops
#endif
