// The product of a depthwise convolution. No value is used twice, so it needs no blocks or panels.
#include "doppio/operators/strips/strips.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/strips/by_column_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/strips/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

constexpr int64_t kRowsAtOnce = 5;
using RowSums = std::array<Vec<float>, kRowsAtOnce>;

// Each segment is summed apart, which keeps a long sum accurate.
template <class L>
HWY_INLINE RowSums SumByColumn(const LeftFactor& a,
                               const std::array<const float*, kRowsAtOnce> rows, const float* b,
                               L lanes) {
  RowSums totals;
  DOPPIO_UNROLL
  for (Vec<float>& total : totals) total = Splat(0.0F);
  for (const int64_t segment : a.segments) {
    RowSums sums;
    DOPPIO_UNROLL
    for (Vec<float>& sum : sums) sum = Splat(0.0F);
    for (int64_t k = 0; k < a.segment_length; ++k, b += kStrip) {
      const Vec<float> factor = LoadU(Tag<float>(), b);
      DOPPIO_UNROLL
      for (int64_t i = 0; i < kRowsAtOnce; ++i)
        sums[i] = MulAdd(lanes.Load(rows[i] + segment + k * a.step), factor, sums[i]);
    }
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kRowsAtOnce; ++i) totals[i] = Add(totals[i], sums[i]);
  }
  return totals;
}

HWY_FLATTEN void MultiplyByColumn(const StripProduct& given) {
  const StripProduct product = given;
  const LeftFactor& a = product.a;
  for (int64_t first = 0; first < product.rows; first += kRowsAtOnce) {
    std::array<const float*, kRowsAtOnce> rows;
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kRowsAtOnce; ++i)
      rows[i] = a.Row(std::min(first + i, product.rows - 1));
    ForEachVector<float>(0, product.columns, [&](auto lanes) HWY_ATTR {
      const int64_t lane = lanes.index % kStrip;
      const RowSums sums =
          SumByColumn(a, rows, product.b + (lanes.index - lane) * a.depth() + lane, lanes);
      DOPPIO_UNROLL
      for (int64_t i = 0; i < kRowsAtOnce; ++i) {
        const int64_t offset = (first + i) * product.c_stride;
        if (first + i < product.rows)
          lanes.Store(Finished(sums[i], product.epilogue, lanes, offset), product.c + offset);
      }
    });
  }
}

MultiplyFunction GetMultiplyByColumn() { return &MultiplyByColumn; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetMultiplyByColumn);

MultiplyFunction ChooseMultiplyByColumn() { return HWY_DYNAMIC_DISPATCH(GetMultiplyByColumn)(); }

}  // namespace doppio::ops
#endif
