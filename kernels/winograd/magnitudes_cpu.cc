#include "doppio/kernels/winograd/magnitudes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/winograd/magnitudes_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class Body>
HWY_INLINE void ForEachVectorOfPanel(const Body& body) {
  for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes<float>) body(FullLanes<float>{lane});
}

HWY_INLINE Vec<Magnitude> MagnitudesAt(FullLanes<float> lanes, const float* panel) {
  return BitCast(Tag<Magnitude>(), Abs(lanes.Load(panel)));
}

// Every side is even.
HWY_INLINE Vec<Magnitude> LargestInSquare(FullLanes<float> lanes,
                                          const TileView<const float>& square, int64_t side) {
  Vec<Magnitude> even = Splat<Magnitude>(0);
  Vec<Magnitude> odd = even;
  for (int64_t row = 0; row < side; ++row) {
    const float* pixel = square.first + row * square.row_stride;
    for (int64_t column = 0; column < side; column += 2, pixel += 2 * square.column_stride) {
      even = Max(even, MagnitudesAt(lanes, pixel));
      odd = Max(odd, MagnitudesAt(lanes, pixel + square.column_stride));
    }
  }
  return Max(even, odd);
}

HWY_FLATTEN void UpdatePeaks(const TileView<const float>& square, int64_t side,
                             std::span<const int64_t> offsets, const float* gains,
                             PanelMagnitudes* peaks) {
  ForEachVectorOfPanel([&](FullLanes<float> lanes) HWY_ATTR {
    const auto raise = [own = FullLanes<Magnitude>{lanes.index}](PanelMagnitudes& peak, auto to)
                           HWY_ATTR { own.Store(Max(own.Load(peak.lanes), to), peak.lanes); };
    const auto weighted = [gain = lanes.Load(gains)](Vec<Magnitude> magnitudes) HWY_ATTR {
      return BitCast(Tag<Magnitude>(), BitCast(Tag<float>(), magnitudes) * gain);
    };
    const Vec<Magnitude> largest = LargestInSquare(lanes, square, side);
    raise(peaks[0], largest);
    raise(peaks[1], weighted(largest));
    for (size_t i = 0; i < offsets.size(); ++i)
      raise(peaks[2 + i], weighted(MagnitudesAt(lanes, square.first + offsets[i])));
  });
}

HWY_INLINE V LargestAlong(FullLanes<float> lanes, const float* first, int64_t count,
                          int64_t stride) {
  V largest = F32(0);
  for (int64_t i = 0; i < count; ++i) largest = Max(largest, Abs(lanes.Load(first + i * stride)));
  return largest;
}

HWY_FLATTEN float LargestWeight(const float* first, int64_t count, int64_t stride) {
  V largest = F32(0);
  ForEachVectorOfPanel([&](FullLanes<float> lanes) HWY_ATTR {
    largest = Max(largest, LargestAlong(lanes, first, count, stride));
  });
  return GetLane(MaxOfLanes(Tag<float>(), largest));
}

HWY_FLATTEN Magnitude LargestMagnitude(const PanelMagnitudes& magnitudes) {
  Vec<Magnitude> largest = Splat<Magnitude>(0);
  ForEachVectorOfPanel([&](FullLanes<float> lanes) HWY_ATTR {
    largest = Max(largest, FullLanes<Magnitude>{lanes.index}.Load(magnitudes.lanes));
  });
  return GetLane(MaxOfLanes(Tag<Magnitude>(), largest));
}

HWY_FLATTEN uint64_t FindSmall(TileView<const float> results, int64_t side, const float* noise,
                               float noise_scale, float ratio) {
  uint64_t small = 0;
  ForEachVectorOfPanel([&](FullLanes<float> lanes) HWY_ATTR {
    const V largest = BitCast(Tag<float>(), LargestInSquare(lanes, results, side));
    const V own = lanes.Load(noise);
    const V bound =
        IfThenElseZero(own > F32(0), MulAdd(own, F32(noise_scale), largest * F32(ratio)));
    for (int64_t row = 0; row < side; ++row) {
      for (int64_t column = 0; column < side; ++column) {
        const V result =
            lanes.Load(results.first + row * results.row_stride + column * results.column_stride);
        if (!AllFalse(Tag<float>(), Abs(result) < bound))
          small |= uint64_t{1} << (row * 8 + column);
      }
    }
  });
  return small;
}

HWY_FLATTEN FilterNorms NormsOfFilters(const float* filters, int64_t taps,
                                       std::span<const float> gains) {
  const int64_t channels = std::ssize(gains);
  FilterNorms norms;
  ForEachVectorOfPanel([&](FullLanes<float> lanes) HWY_ATTR {
    V sum = F32(0);
    V largest_tap_sum = F32(0);
    V absolute_sum = F32(0);
    V square_sum = F32(0);
    V least = F32(kInfinity);
    V weakest_tap = F32(kInfinity);
    V strongest_tap = F32(0);
    for (int64_t tap = 0; tap < taps; ++tap) {
      V tap_sum = F32(0);
      V tap_absolute_sum = F32(0);
      V largest = F32(0);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const V weight = lanes.Load(filters + (tap * channels + channel) * kPanelWidth);
        tap_sum = tap_sum + weight;
        tap_absolute_sum = tap_absolute_sum + Abs(weight);
        square_sum = MulAdd(weight, weight, square_sum);
        least = Min(least, Abs(weight));
        largest = Max(largest, Abs(weight));
      }
      sum = sum + tap_sum;
      largest_tap_sum = Max(largest_tap_sum, Abs(tap_sum));
      absolute_sum = absolute_sum + tap_absolute_sum;
      weakest_tap = Min(weakest_tap, largest);
      strongest_tap = Max(strongest_tap, largest);
    }
    V weakest_channel = F32(kInfinity);
    V strongest_channel = F32(0);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const V share =
          LargestAlong(lanes, filters + channel * kPanelWidth, taps, channels * kPanelWidth) /
          F32(gains[channel]);
      weakest_channel = Min(weakest_channel, share);
      strongest_channel = Max(strongest_channel, share);
    }
    lanes.Store(weakest_channel, norms.weakest_channel);
    lanes.Store(strongest_channel, norms.strongest_channel);
    lanes.Store(sum, norms.sum);
    lanes.Store(largest_tap_sum, norms.largest_tap_sum);
    lanes.Store(absolute_sum, norms.absolute_sum);
    lanes.Store(square_sum, norms.square_sum);
    lanes.Store(least, norms.least);
    lanes.Store(weakest_tap, norms.weakest_tap);
    lanes.Store(strongest_tap, norms.strongest_tap);
  });
  return norms;
}

// There is an even number of points.
HWY_FLATTEN void AddWeighted(const float* points, int64_t stride, std::span<const float> weights,
                             float* sums) {
  ForEachVectorOfPanel([&](FullLanes<float> lanes) HWY_ATTR {
    V even = lanes.Load(sums);
    V odd = F32(0);
    for (size_t i = 0; i < weights.size(); i += 2) {
      even = MulAdd(Abs(lanes.Load(points + i * stride)), F32(weights[i]), even);
      odd = MulAdd(Abs(lanes.Load(points + (i + 1) * stride)), F32(weights[i + 1]), odd);
    }
    lanes.Store(even + odd, sums);
  });
}

HWY_INLINE V SumOverChannels(FullLanes<float> lanes, const float* x, const ImageLayout& layout,
                             const float* filters) {
  constexpr int64_t kChains = 4;
  const auto add = [&](int64_t channel, V sum) HWY_ATTR {
    return MulAdd(F32(x[channel * layout.channel_stride]),
                  lanes.Load(filters + channel * kPanelWidth), sum);
  };
  std::array<V, kChains> sums = {F32(0), F32(0), F32(0), F32(0)};
  int64_t channel = 0;
  for (; channel + kChains <= layout.channels; channel += kChains) {
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kChains; ++i) sums[i] = add(channel + i, sums[i]);
  }
  for (; channel < layout.channels; ++channel) sums[0] = add(channel, sums[0]);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

HWY_FLATTEN void ConvolvePixel(const PixelWindow& pixel, float* sums) {
  const ImageLayout layout = pixel.layout;
  const Patch window = pixel.window;
  const Interval rows = Inside(window.top, window.rows, layout.down, layout.height);
  const Interval columns = Inside(window.left, window.columns, layout.across, layout.width);
  ForEachVectorOfPanel([&](FullLanes<float> lanes) HWY_ATTR {
    V total = F32(0);
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      for (int64_t j = columns.begin; j < columns.end; ++j) {
        const float* x = pixel.x + layout.Offset(window.image, window.top + i * layout.down,
                                                 window.left + j * layout.across);
        const float* tap = pixel.filters + (i * window.columns + j) * layout.channels * kPanelWidth;
        total = total + SumOverChannels(lanes, x, layout, tap);
      }
    }
    lanes.Store(total, sums);
  });
}

MagnitudeFunctions GetMagnitudeFunctions() {
  return {&UpdatePeaks,    &LargestMagnitude, &FindSmall,    &LargestWeight,
          &NormsOfFilters, &AddWeighted,      &ConvolvePixel};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetMagnitudeFunctions);

MagnitudeFunctions ChooseMagnitudeFunctions() {
  return HWY_DYNAMIC_DISPATCH(GetMagnitudeFunctions)();
}

}  // namespace doppio::ops
#endif
