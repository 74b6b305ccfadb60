#include <cstring>

#include "doppio/kernels/conv/sliding_line.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/conv/sliding_line_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// With narrower vectors the matrix product uses each input several times already.
#if HWY_TARGET == HWY_AVX3

constexpr int64_t kWidth = SlidingLine::kFilterWidth;

// Eight filters fill only half of a vector. So each gets two lanes, for two neighbouring channels.
template <int64_t kChannels>
HWY_INLINE V SplatChannels(const float* x) {
  if constexpr (kChannels == 1) return F32(*x);
  double pair;
  std::memcpy(&pair, x, sizeof(pair));
  return BitCast(Tag<float>(), Splat(pair));
}

// Computes kPixels results from `first` on, for one panel, and keeps those from `keep` on.
template <int64_t kPixels, int64_t kStride, int64_t kChannels>
HWY_NOINLINE HWY_FLATTEN void SlideOver(const SlidingLine& line, const float* weights,
                                        PartialLanes<float> lanes, int64_t first, int64_t keep) {
  const int64_t channels = line.channels;
  const int64_t x_stride = line.x_stride;
  const int64_t tap = channels / kChannels * kPanelWidth;
  std::array<V, kPixels> sums;
  DOPPIO_UNROLL
  for (V& sum : sums) sum = F32(0);
  for (const int64_t row : line.window_rows) {
    const float* start = line.x + row + first * kStride * x_stride;
    for (const float* end = start + channels; start != end;
         start += kChannels, weights += kPanelWidth) {
      std::array<V, kWidth> factors;
      DOPPIO_UNROLL
      for (int64_t k = 0; k < kWidth; ++k) factors[k] = LoadU(Tag<float>(), weights + k * tap);
      const float* x = start;
#pragma GCC unroll 32
      for (int64_t q = 0; q < (kPixels - 1) * kStride + kWidth; ++q, x += x_stride) {
        // Without this, GCC keeps an offset for each pixel, for which there are too few registers.
        asm("" : "+r"(x));
        const V value = SplatChannels<kChannels>(x);
        DOPPIO_UNROLL
        for (int64_t k = 0; k < kWidth; ++k) {
          const int64_t p = (q - k) / kStride;
          if (q >= k && (q - k) % kStride == 0 && p < kPixels)
            sums[p] = MulAdd(value, factors[k], sums[p]);
        }
      }
    }
    weights += (kWidth - 1) * tap;
  }

  // As in ApplyEpilogue, but with each choice made once for all pixels.
  const auto update = [&](const auto& next) HWY_ATTR {
    DOPPIO_UNROLL
    for (int64_t p = 0; p < kPixels; ++p) sums[p] = next(sums[p], (first + p) * line.y_stride);
  };
  if constexpr (kChannels == 2) {
    update([](V sum, int64_t) HWY_ATTR {
      return ConcatEven(Tag<float>(), sum, sum) + ConcatOdd(Tag<float>(), sum, sum);
    });
  }
  const auto [scale, shift, residual, clamp] = line.epilogue;
  if (shift != nullptr) {
    update([factor = scale != nullptr ? lanes.Load(scale) : F32(1), term = lanes.Load(shift)](
               V sum, int64_t) HWY_ATTR { return MulAdd(sum, factor, term); });
  }
  if (residual != nullptr)
    update([=, terms = residual](V sum, int64_t at)
               HWY_ATTR { return sum + lanes.Load(terms + at); });
  if (clamp.has_low())
    update([low = clamp.low](V sum, int64_t) HWY_ATTR { return AtLeast(sum, low); });
  if (clamp.has_high())
    update([high = clamp.high](V sum, int64_t) HWY_ATTR { return AtMost(sum, high); });
  const int64_t y_stride = line.y_stride;
  float* y = line.y + first * y_stride;
  DOPPIO_UNROLL
  for (int64_t p = 0; p < kPixels; ++p, y += y_stride) {
    if (first + p >= keep) lanes.Store(sums[p], y);
  }
}

// The last run overlaps the one before.
template <int64_t kStride, int64_t kChannels>
HWY_INLINE void SlidePanel(const SlidingLine& line, const float* weights,
                           PartialLanes<float> lanes) {
  constexpr int64_t kLong = SlidingLine::kMinPixels;
  constexpr int64_t kShort = kLong / 2;
  for (int64_t done = 0; done < line.pixels;) {
    const bool is_long = line.pixels - done > kShort;
    const int64_t length = is_long ? kLong : kShort;
    const auto slide =
        is_long ? &SlideOver<kLong, kStride, kChannels> : &SlideOver<kShort, kStride, kChannels>;
    slide(line, weights, lanes, std::min(done, line.pixels - length), done);
    done += length;
  }
}

template <int64_t kStride>
void Slide(const SlidingLine& line) {
  const int64_t depth = std::ssize(line.window_rows) * kWidth * line.channels;
  for (int64_t filter = 0; filter < line.filter_count; filter += kPanelWidth) {
    SlidePanel<kStride, 1>(line, line.filters + filter * depth,
                           {filter, std::min(kPanelWidth, line.filter_count - filter)});
  }
}

template <int64_t kStride>
HWY_FLATTEN void SlideInPairs(const SlidingLine& line) {
  const int64_t depth = std::ssize(line.window_rows) * kWidth * line.channels;
  const auto twice = IndicesFromVec(Tag<float>(), hn::ShiftRight<1>(Iota(Tag<int32_t>(), 0)));
  HWY_ALIGN float pairs[SlidingLine::kMaxDepth / 2 * kPanelWidth];
  const auto spread = [&](int64_t k) HWY_ATTR {
    return TableLookupLanes(LoadU(Tag<float>(), line.filters + k * kPanelWidth), twice);
  };
  for (int64_t k = 0; k < depth; k += 2)
    Store(OddEven(spread(k + 1), spread(k)), Tag<float>(), pairs + k / 2 * kPanelWidth);
  SlidePanel<kStride, 2>(line, pairs, {0, line.filter_count});
}

SlideFunction GetSlide(int64_t stride, int64_t channels, int64_t filters) {
  if (filters > (stride == 1 ? 3 : 1) * kPanelWidth) return nullptr;
  if (2 * filters <= kPanelWidth && channels % 2 == 0)
    return stride == 1 ? &SlideInPairs<1> : &SlideInPairs<2>;
  return stride == 1 ? &Slide<1> : &Slide<2>;
}

#else

SlideFunction GetSlide(int64_t, int64_t, int64_t) { return nullptr; }

#endif

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetSlide);

SlideFunction ChooseSlide(int64_t stride, int64_t channels, int64_t filters) {
  return HWY_DYNAMIC_DISPATCH(GetSlide)(stride, channels, filters);
}

}  // namespace doppio::ops
#endif
