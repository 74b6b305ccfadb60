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
  // Each row is a short run far from the last, which the hardware does not foresee.
  constexpr int64_t kRowsAhead = 4;
  for (int64_t k = 0; k < depth; ++k) {
    const float* row = from.first + k * from.row_stride;
    ForEachVector<float>(0, columns, [=](auto lanes) HWY_ATTR {
      __builtin_prefetch(row + kRowsAhead * from.row_stride + lanes.index);
      StoreU(lanes.Load(row), Tag<float>(),
             to + lanes.index / kStrip * strip_stride + k * kStrip + lanes.index % kStrip);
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
