#include "doppio/compiler/fused/row_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/compiler/fused/row_norm_cpu.cc"
#include <hwy/foreach_target.h>

#include <cmath>

#include "doppio/kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// The means over a row of x - origin, and of its square.
struct RowMoments {
  double first = 0;
  double second = 0;
};

// Each lane sums a few terms in float32, and those sums go into float64.
HWY_NOINLINE HWY_FLATTEN RowMoments MomentsAround(float origin, const float* x, int64_t length) {
  constexpr int64_t kBlock = 32 * kLanes<float>;
  RowMoments totals;
  for (int64_t begin = 0; begin < length; begin += kBlock) {
    const int64_t end = std::min(begin + kBlock, length);
    std::array<Vec<float>, 2> sums = {Splat(0.0F), Splat(0.0F)};
    std::array<Vec<float>, 2> squares = sums;
    const auto add = [&](auto lanes, int chain) HWY_ATTR {
      const Vec<float> deviation = lanes.Padded(lanes.Load(x) - Splat(origin), 0);
      sums[chain] += deviation;
      squares[chain] = MulAdd(deviation, deviation, squares[chain]);
    };
    int64_t i = begin;
    for (; i + 2 * kLanes<float> <= end; i += 2 * kLanes<float>) {
      add(FullLanes<float>{i}, 0);
      add(FullLanes<float>{i + kLanes<float>}, 1);
    }
    ForEachVector<float>(i, end, [&](auto lanes) HWY_ATTR { add(lanes, 0); });
    totals.first += GetLane(SumOfLanes(Tag<float>(), sums[0] + sums[1]));
    totals.second += GetLane(SumOfLanes(Tag<float>(), squares[0] + squares[1]));
  }
  const double share = 1 / static_cast<double>(length);
  return {totals.first * share, totals.second * share};
}

HWY_FLATTEN void NormalizeRow(const RowNorm::Rows& rows, const float* x, const float* scale,
                              const float* shift, float* y) {
  RowMoments moments = MomentsAround(0, x, rows.length);
  // A mean that is not small beside the spread would cancel, so then a second pass starts from it.
  float origin = 0;
  if (rows.centered &&
      !(8 * moments.first * moments.first <= moments.second && std::isfinite(moments.second))) {
    origin = static_cast<float>(moments.first);
    moments = MomentsAround(origin, x, rows.length);
  }
  const double mean = rows.centered ? moments.first : 0;
  const double variance = std::max(moments.second - mean * mean, 0.0);
  const auto inverse = static_cast<float>(1 / std::sqrt(variance + rows.epsilon));
  ForEachVector<float>(0, rows.length, [=, rest = static_cast<float>(mean)](auto lanes) HWY_ATTR {
    Vec<float> result = (lanes.Load(x) - Splat(origin) - Splat(rest)) * Splat(inverse);
    if (shift != nullptr) {
      result = MulAdd(result, lanes.Load(scale), lanes.Load(shift));
    } else if (scale != nullptr) {
      result *= lanes.Load(scale);
    }
    lanes.Store(result, y);
  });
}

Kernel RowNormKernel(const RowNorm::Rows& rows) {
  return {"rows", [rows](const Buffers& io) {
            ParallelFor(rows.count, 2 * rows.length, [&](Share share) {
              for (int64_t i = share.begin * rows.length; i < share.end * rows.length;
                   i += rows.length) {
                NormalizeRow(rows, io.in<float>(RowNorm::kX) + i, io.in<float>(RowNorm::kScale),
                             io.in<float>(RowNorm::kShift), io.out<float>(0) + i);
              }
            });
          }};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(RowNormKernel);

Kernel PrepareRowNorm(const RowNorm::Rows& rows) {
  return HWY_DYNAMIC_DISPATCH(RowNormKernel)(rows);
}

}  // namespace doppio::ops
#endif
