#include "doppio/operators/strips/strips.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/strips/pack_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_FLATTEN void PackStrips(const StridedMatrix from, int64_t depth, int64_t columns, float* to,
                            int64_t strip_stride) {
  if (columns % kStrip != 0)
    std::fill_n(to + columns / kStrip * strip_stride, depth * kStrip, 0.0F);
  if (from.column_stride != 1) {
    for (int64_t column = 0; column < columns; column += kStrip, to += strip_stride) {
      Transpose(from.first + column * from.column_stride, from.column_stride,
                std::min(kStrip, columns - column), depth, to, kStrip);
    }
    return;
  }
  // A few rows at a time, because the strips all start in one set of the cache. Each row is a short
  // run far from the last, which the hardware does not foresee.
  constexpr int64_t kRows = 8;
  for (int64_t first = 0; first < depth; first += kRows) {
    const int64_t end = std::min(first + kRows, depth);
    ForEachVector<float>(0, columns, [=](auto lanes) HWY_ATTR {
      float* strip = to + lanes.index / kStrip * strip_stride + lanes.index % kStrip;
      for (int64_t k = first; k < end; ++k) {
        __builtin_prefetch(from.first + (k + kRows) * from.row_stride + lanes.index, 0, 2);
        StoreU(lanes.Load(from.first + k * from.row_stride), Tag<float>(), strip + k * kStrip);
      }
    });
  }
}

PackFunction GetPack() { return &PackStrips; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetPack);

PackFunction ChoosePack() { return HWY_DYNAMIC_DISPATCH(GetPack)(); }

}  // namespace doppio::ops
#endif
