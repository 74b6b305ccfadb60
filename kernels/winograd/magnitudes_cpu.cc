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

HWY_INLINE Vec<Magnitude> LargestInSquare(FullLanes<float> lanes,
                                          const TileView<const float>& square, int64_t side) {
  Vec<Magnitude> even = Splat<Magnitude>(0);
  Vec<Magnitude> odd = even;
  for (int64_t row = 0; row < side; ++row) {
    const float* pixel = square.first + row * square.row_stride;
    for (int64_t column = 1; column < side; column += 2, pixel += 2 * square.column_stride) {
      even = Max(even, MagnitudesAt(lanes, pixel));
      odd = Max(odd, MagnitudesAt(lanes, pixel + square.column_stride));
    }
    if (side % 2 != 0) even = Max(even, MagnitudesAt(lanes, pixel));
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

HWY_FLATTEN uint64_t FindSmall(const TileView<const float>& results, int64_t side,
                               const float* noise, float noise_scale, float ratio) {
  uint64_t small = 0;
  ForEachVectorOfPanel([&](FullLanes<float> lanes) HWY_ATTR {
    const V largest = BitCast(Tag<float>(), LargestInSquare(lanes, results, side));
    const V own = lanes.Load(noise);
    const V bound =
        IfThenElseZero(own > F32(0), MulAdd(own, F32(noise_scale), largest * F32(ratio)));
    for (int64_t row = 0; row < side; ++row) {
      for (int64_t column = 0; column < side; ++column) {
        const V result = lanes.Load(results.At(row, column));
        if (!AllFalse(Tag<float>(), Abs(result) < bound))
          small |= uint64_t{1} << (row * 8 + column);
      }
    }
  });
  return small;
}

HWY_FLATTEN FilterNorms NormsOfFilters(const TileView<const float>& taps, int64_t side,
                                       std::span<const float> gains) {
  const int64_t rows = taps.missing.RowsOf(side);
  const int64_t columns = taps.missing.ColumnsOf(side);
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
    for (int64_t tap = 0; tap < rows * columns; ++tap) {
      const float* weights = taps.At(tap / columns, tap % columns);
      V tap_sum = F32(0);
      V tap_absolute_sum = F32(0);
      V largest = F32(0);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const V weight = lanes.Load(weights + channel * kPanelWidth);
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
      V largest = F32(0);
      for (int64_t row = 0; row < rows; ++row) {
        largest = Max(largest, LargestAlong(lanes, taps.At(row, 0) + channel * kPanelWidth, columns,
                                            taps.column_stride));
      }
      const V share = largest / F32(gains[channel]);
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

HWY_FLATTEN void AddWeighted(const TileView<const float>& points, std::span<const float> weights,
                             float* sums) {
  const int64_t rows = points.missing.RowsOf(std::ssize(weights));
  const int64_t columns = points.missing.ColumnsOf(std::ssize(weights));
  ForEachVectorOfPanel([&](FullLanes<float> lanes) HWY_ATTR {
    V total = lanes.Load(sums);
    for (int64_t row = 0; row < rows; ++row) {
      V sum = F32(0);
      for (int64_t column = 0; column < columns; ++column)
        sum = MulAdd(Abs(lanes.Load(points.At(row, column))), F32(weights[column]), sum);
      total = MulAdd(sum, F32(weights[row]), total);
    }
    lanes.Store(total, sums);
  });
}

HWY_FLATTEN double StridedDot(const float* a, int64_t a_step, const float* b, int64_t b_step,
                              int64_t count) {
  const Tag<double> wide;
  const hn::Rebind<float, Tag<double>> narrow;
  Vec<double> sums = Zero(wide);
  int64_t i = 0;
  // NCHW has these steps. The last element is left out, so that no load passes the end.
  for (; b_step == 1 && a_step <= 2 && i + kLanes<double> < count; i += kLanes<double>) {
    auto even = LoadU(narrow, a + i * a_step);
    auto odd = even;
    if (a_step == 2) LoadInterleaved2(narrow, a + 2 * i, even, odd);
    sums = MulAdd(PromoteTo(wide, even), PromoteTo(wide, LoadU(narrow, b + i)), sums);
  }
  const auto term = [=](int64_t k) { return double{a[k * a_step]} * b[k * b_step]; };
  double sum = i > 0 ? GetLane(SumOfLanes(wide, sums)) : 0;
  for (; i + 4 <= count; i += 4) sum += (term(i) + term(i + 1)) + (term(i + 2) + term(i + 3));
  for (; i < count; ++i) sum += term(i);
  return sum;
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
        total = total + SumOverChannels(lanes, x, layout, pixel.taps.At(i, j));
      }
    }
    lanes.Store(total, sums);
  });
}

MagnitudeFunctions GetMagnitudeFunctions() {
  return {&UpdatePeaks,    &LargestMagnitude, &FindSmall,  &LargestWeight,
          &NormsOfFilters, &AddWeighted,      &StridedDot, &ConvolvePixel};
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
