#include "doppio/operators/sampling/taps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/sampling/taps_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Keeps the sums of `kCount` vectors, from `lanes` on, in registers.
template <int kCount, class L>
HWY_INLINE void PoolVectors(const TapRun& run, L lanes, const float* x, float* bin) {
  Vec<float> sums[kCount];
  DOPPIO_UNROLL
  for (int i = 0; i < kCount; ++i) sums[i] = lanes.Load(bin + i * kLanes<float>);
  for (const BinTap* tap = run.begin; tap != run.end; ++tap) {
    const Vec<float> weight = Splat(tap->weight);
    DOPPIO_UNROLL
    for (int i = 0; i < kCount; ++i)
      sums[i] = hn::MulAdd(weight, lanes.Load(x + tap->offset + i * kLanes<float>), sums[i]);
  }
  DOPPIO_UNROLL
  for (int i = 0; i < kCount; ++i) lanes.Store(sums[i], bin + i * kLanes<float>);
}

void PoolPixels(TapRuns runs, int64_t channels, const float* x, float* y) {
  constexpr int kVectors = 8;
  for (const TapRun& run : runs) {
    float* bin = y + run.bin * channels;
    int64_t first = 0;
    for (; first + kVectors * kLanes<float> <= channels; first += kVectors * kLanes<float>)
      PoolVectors<kVectors>(run, FullLanes<float>{first}, x, bin);
    ForEachVector<float>(first, channels,
                         [&](auto lanes) HWY_ATTR { PoolVectors<1>(run, lanes, x, bin); });
  }
}

PixelPooler PixelPoolerOfTarget() { return PoolPixels; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(PixelPoolerOfTarget);

PixelPooler ChoosePixelPooler() { return HWY_DYNAMIC_DISPATCH(PixelPoolerOfTarget)(); }

}  // namespace doppio::ops
#endif
