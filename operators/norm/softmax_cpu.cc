#include "doppio/operators/norm/softmax.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/norm/softmax_cpu.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "doppio/operators/simd/fold-inl.h"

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
  ParallelFor(matrix.rows, 2 * matrix.columns, [&](Share share) HWY_ATTR {
    for (int64_t row = share.begin; row < share.end; row += block_rows) {
      block(row * matrix.columns, std::min(block_rows, share.end - row));
    }
  });
}

// For x <= 0. What would be denormal, and slow, becomes 0. So does a NaN; but that comes only from
// a maximum that is not finite, which leaves the whole row 0 / 0.
HWY_INLINE Vec<float> ExpOfNegative(Vec<float> x) {
  const auto normal = hn::Ge(x, Splat(-87.0F));
  return hn::IfThenElseZero(normal, hn::Exp(Tag<float>(), hn::IfThenElseZero(normal, x)));
}

HWY_FLATTEN void SoftmaxBlock(const float* x, int64_t rows, int64_t columns, float* y) {
  PerRow maxima;
  for (int64_t r = 0; r < rows; ++r) {
    maxima[r] = FoldRun<MaxFold<float>>(r * columns, (r + 1) * columns,
                                        [&](auto lanes) HWY_ATTR { return lanes.Load(x); });
  }
  PerRow sums;
  for (int64_t r = 0; r < rows; ++r) {
    const Vec<float> maximum = Splat(maxima[r]);
    sums[r] = static_cast<float>(
        FoldRun<SumFold<float>>(r * columns, (r + 1) * columns, [&](auto lanes) HWY_ATTR {
          const Vec<float> power = ExpOfNegative(hn::Sub(lanes.Load(x), maximum));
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

HWY_FLATTEN void SoftmaxGradientBlock(const float* y, const float* dy, int64_t rows,
                                      int64_t columns, float* dx) {
  PerRow dots;
  for (int64_t r = 0; r < rows; ++r) {
    dots[r] = static_cast<float>(FoldRun<SumFold<float>>(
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

Kernel Softmax::Cpu(Shape::Matrix plan, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(SoftmaxKernel)(plan);
}

Kernel SoftmaxGradient::Cpu(Shape::Matrix plan, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(SoftmaxGradientKernel)(plan);
}

}  // namespace doppio::ops
#endif
