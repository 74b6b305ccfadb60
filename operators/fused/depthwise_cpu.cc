// A vector of channels at a time, for a few neighbouring pixels that share each load of a weight.
#include "doppio/operators/fused/packed.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/fused/depthwise_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/strips/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// The taps of a window that are not on the padding.
HWY_INLINE Interval TapsOf(const Extent& e, int64_t window) {
  const int64_t start = window * e.stride - e.pad_begin;
  Interval taps = {0, e.kernel};
  while (taps.size() > 0 && start + taps.begin * e.dilation < 0) ++taps.begin;
  while (taps.size() > 0 && start + (taps.end - 1) * e.dilation >= e.in) --taps.end;
  return taps;
}

struct DepthwiseRow {
  // The output pixels from `column` on, which all have the same taps.
  template <int64_t kPixels>
  HWY_INLINE void Pixels(int64_t column, Interval columns) const {
    const int64_t step = across.stride * channels;
    const int64_t corner = top + column * step - across.pad_begin * channels;
    ForEachVector<float>(0, channels, [&](auto lanes) HWY_ATTR {
      const float* strip = filters + lanes.index / kStrip * down.kernel * across.kernel * kStrip +
                           lanes.index % kStrip;
      std::array<Vec<float>, kPixels> sums;
      DOPPIO_UNROLL
      for (Vec<float>& sum : sums) sum = Splat(0.0F);
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = columns.begin; j < columns.end; ++j) {
          const Vec<float> weight = LoadU(Tag<float>(), strip + (i * across.kernel + j) * kStrip);
          const float* tap =
              x + (corner + (i * down.dilation * across.in + j * across.dilation) * channels);
          DOPPIO_UNROLL
          for (int64_t p = 0; p < kPixels; ++p)
            sums[p] = MulAdd(lanes.Load(tap + p * step), weight, sums[p]);
        }
      }
      DOPPIO_UNROLL
      for (int64_t p = 0; p < kPixels; ++p) {
        const int64_t offset = (column + p) * channels;
        lanes.Store(Finished(sums[p], epilogue, lanes, offset), y + offset);
      }
    });
  }

  Extent down;
  Extent across;
  int64_t channels;
  Interval rows;
  const float* x;
  int64_t top;  // Of the windows in x, which may be above the image.
  const float* filters;
  Epilogue epilogue;
  float* y;
};

HWY_NOINLINE HWY_FLATTEN void ConvolveRow(const DepthwiseRow row) {
  const Extent& e = row.across;
  for (int64_t column = 0; column < e.out;) {
    const Interval taps = TapsOf(e, column);
    const auto alike = [&](int64_t count) {
      return taps.size() == e.kernel && column + count <= e.out &&
             TapsOf(e, column + count - 1).size() == e.kernel;
    };
    const int64_t count = alike(6) ? 6 : alike(3) ? 3 : 1;
    if (count == 6) row.Pixels<6>(column, taps);
    if (count == 3) row.Pixels<3>(column, taps);
    if (count == 1) row.Pixels<1>(column, taps);
    column += count;
  }
}

Kernel DepthwiseKernel(const PackedConv::Plan& plan) {
  return {"depthwise", [plan](const Buffers& io) HWY_ATTR {
            const Window& window = plan.conv.window;
            const Extent& down = window.extents[0];
            const Extent& across = window.extents[1];
            const int64_t length = across.out * window.channels;
            ParallelFor(
                window.batch * down.out, length * plan.conv.taps(), [&](Share share) HWY_ATTR {
                  for (int64_t row = share.begin; row < share.end; ++row) {
                    const int64_t y = row % down.out;
                    const int64_t top = row / down.out * down.in + y * down.stride - down.pad_begin;
                    ConvolveRow({down, across, window.channels, TapsOf(down, y), io.in<float>(0),
                                 top * across.in * window.channels, io.in<float>(1),
                                 EpilogueOf(io, plan.rectify).From(0, row * length),
                                 io.out<float>(0) + row * length});
                  }
                });
          }};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(DepthwiseKernel);

Kernel PrepareDepthwise(const PackedConv::Plan& plan) {
  return HWY_DYNAMIC_DISPATCH(DepthwiseKernel)(plan);
}

}  // namespace doppio::ops
#endif
