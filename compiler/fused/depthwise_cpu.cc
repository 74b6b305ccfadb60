// A vector of channels at a time, for a few neighbouring pixels, which share their loads.
#include "doppio/compiler/fused/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/compiler/fused/depthwise_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/gemm/epilogue-inl.h"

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

// Or GCC loads it again for each multiply-add.
HWY_INLINE Vec<float> InRegister(Vec<float> value) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm("" : "+v"(value.raw));
#endif
  return value;
}

// With their weights and an input, they fit into 16 registers.
constexpr int64_t kPixels = 7;

// Takes kWidth columns of the filter at a time, so that an input serves several pixels. That needs
// a stride that is known and no dilation. With a width of 1, any will do.
template <int64_t kWidth, int64_t kStride>
HWY_NOINLINE HWY_FLATTEN void ConvolveRow(const DepthwiseRow& given) {
  const DepthwiseRow row = given;
  const Extent& e = row.across;
  const Interval taps = TapsOf(row.down, row.row);
  const int64_t top = row.row * row.down.stride - row.down.pad_begin - row.first_row;
  const int64_t step = kWidth == 1 ? e.stride : 1;
  for (int64_t column = 0; column < e.out; column += kPixels) {
    ForEachVector<float>(0, row.channels, [&](auto lanes) HWY_ATTR {
      const float* panel = row.filters +
                           lanes.index / kPanelWidth * row.down.kernel * e.kernel * kPanelWidth +
                           lanes.index % kPanelWidth;
      std::array<Vec<float>, kPixels> sums;
      DOPPIO_UNROLL
      for (Vec<float>& sum : sums) sum = Splat(0.0F);
      for (int64_t i = taps.begin; i < taps.end; ++i) {
        for (int64_t j = 0; j < (kWidth == 1 ? e.kernel : 1); ++j) {
          std::array<Vec<float>, kWidth> weights;
          DOPPIO_UNROLL
          for (int64_t k = 0; k < kWidth; ++k)
            weights[k] = LoadU(Tag<float>(), panel + (i * e.kernel + j + k) * kPanelWidth);
          int64_t at = column * e.stride + j * e.dilation - e.pad_begin;
          int64_t offset = ((top + i * row.down.dilation) * e.in + at) * row.channels;
#pragma GCC unroll 32
          for (int64_t q = 0; q < (kPixels - 1) * kStride + kWidth;
               ++q, at += step, offset += step * row.channels) {
            if (HWY_UNLIKELY(static_cast<uint64_t>(at) >= static_cast<uint64_t>(e.in))) continue;
            const Vec<float> value = InRegister(lanes.Load(row.x + offset));
            DOPPIO_UNROLL
            for (int64_t k = 0; k < kWidth; ++k) {
              const int64_t p = (q - k) / kStride;
              if (q >= k && (q - k) % kStride == 0 && p < kPixels)
                sums[p] = MulAdd(value, weights[k], sums[p]);
            }
          }
        }
      }
      DOPPIO_UNROLL
      for (int64_t p = 0; p < kPixels; ++p) {
        const int64_t offset = (column + p) * row.channels;
        if (column + p < e.out)
          lanes.Store(ApplyEpilogue(sums[p], row.epilogue, lanes, offset), row.y + offset);
      }
    });
  }
}

DepthwiseFunction GetDepthwise(const Extent& e) {
  if (e.dilation == 1 && e.stride <= 2) {
    if (e.kernel == 3) return e.stride == 1 ? &ConvolveRow<3, 1> : &ConvolveRow<3, 2>;
    if (e.kernel == 5) return e.stride == 1 ? &ConvolveRow<5, 1> : &ConvolveRow<5, 2>;
    if (e.kernel == 7 && e.stride == 1) return &ConvolveRow<7, 1>;
  }
  return &ConvolveRow<1, 1>;
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetDepthwise);

DepthwiseFunction ChooseDepthwise(const Extent& across) {
  return HWY_DYNAMIC_DISPATCH(GetDepthwise)(across);
}

}  // namespace doppio::ops
#endif
