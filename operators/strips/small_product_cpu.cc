#include "doppio/operators/strips/small_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/strips/small_product_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Enough sums to hide the latency of a multiply-add. The last ones may repeat the last row.
constexpr int64_t kSmallRows = 8;

HWY_FLATTEN void MultiplySmall(const SmallProduct& p) {
  for (int64_t first = 0; first < p.rows; first += kSmallRows) {
    std::array<const float*, kSmallRows> rows;
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kSmallRows; ++i)
      rows[i] = p.a.first + std::min(first + i, p.rows - 1) * p.a.row_stride;
    ForEachVector<float>(0, p.columns, [&](auto lanes) HWY_ATTR {
      std::array<Vec<float>, kSmallRows> sums;
      DOPPIO_UNROLL
      for (Vec<float>& sum : sums) sum = p.bias != nullptr ? lanes.Load(p.bias) : Splat(0.0F);
      const float* b = p.b + lanes.index / kStrip * (p.strip_stride - kStrip);
      for (int64_t k = 0; k < p.depth; ++k, b += p.b_stride) {
        const Vec<float> factor = lanes.Load(b);
        DOPPIO_UNROLL
        for (int64_t i = 0; i < kSmallRows; ++i)
          sums[i] = MulAdd(Splat(rows[i][k * p.a.column_stride]), factor, sums[i]);
      }
      DOPPIO_UNROLL
      for (int64_t i = 0; i < kSmallRows; ++i) {
        if (first + i < p.rows) lanes.Store(sums[i], p.c + (first + i) * p.columns);
      }
    });
  }
}

SmallMultiplyFunction GetMultiplySmall() { return &MultiplySmall; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetMultiplySmall);

SmallMultiplyFunction ChooseMultiplySmall() { return HWY_DYNAMIC_DISPATCH(GetMultiplySmall)(); }

}  // namespace doppio::ops
#endif
