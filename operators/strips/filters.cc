#include "doppio/operators/strips/filters.h"

#include "doppio/operators/movement/transpose.h"

namespace doppio::ops {
namespace {

// Calls `visit(plain offset, packed offset, filters)` on each strip.
template <class Visit>
void ForEachStrip(const FilterLayout& layout, const Visit& visit) {
  const int64_t strips = StripsOf(layout.filters);
  ParallelForDynamic(layout.groups * strips, kStrip * layout.depth(), [&](Share share) {
    for (int64_t strip = share.begin; strip < share.end; ++strip) {
      const int64_t filter = strip % strips * kStrip;
      visit(layout.first + strip / strips * layout.filters * layout.depth() +
                filter * layout.filter_stride,
            strip * kStrip * layout.depth(), std::min(kStrip, layout.filters - filter));
    }
  });
}

// Calls `visit(plain offset, packed offset)` on each element of a strip.
template <class Visit>
void ForEachElement(const FilterLayout layout, int64_t filters, const Visit& visit) {
  for (int64_t channel = 0; channel < layout.channels; ++channel) {
    for (int64_t tap = 0; tap < layout.taps; ++tap) {
      const int64_t plain = channel * layout.channel_stride + tap * layout.tap_stride;
      const int64_t packed = (tap * layout.channels + channel) * kStrip;
      for (int64_t i = 0; i < filters; ++i) visit(plain + i * layout.filter_stride, packed + i);
    }
  }
}

}  // namespace

void PackFilters(const FilterLayout& layout, const float* plain, float* packed) {
  const TransposeFunction transpose = ChooseTranspose();
  const PackFunction pack = ChoosePack();
  const int64_t tap_elements = layout.channels * kStrip;
  ForEachStrip(layout, [&](int64_t from, int64_t to, int64_t filters) {
    if (layout.channel_stride == 1 || layout.filter_stride == 1) {
      for (int64_t tap = 0; tap < layout.taps; ++tap) {
        pack({plain + from + tap * layout.tap_stride, layout.channel_stride, layout.filter_stride},
             layout.channels, filters, packed + to + tap * tap_elements, 0);
      }
      return;
    }
    // The taps are neighbours, though in reversed filters the last comes first.
    if (filters < kStrip) std::fill_n(packed + to, kStrip * layout.depth(), 0.0F);
    const int64_t lowest = layout.tap_stride < 0 ? layout.taps - 1 : 0;
    for (int64_t c = 0; c < layout.channels; ++c) {
      transpose(plain + from + c * layout.channel_stride - lowest, layout.filter_stride, filters,
                layout.taps, packed + to + c * kStrip + lowest * tap_elements,
                layout.tap_stride * tap_elements);
    }
  });
}

void UnpackFilters(const FilterLayout& layout, const float* packed, float* plain) {
  ForEachStrip(layout, [&](int64_t to, int64_t from, int64_t filters) {
    ForEachElement(layout, filters,
                   [=](int64_t i, int64_t j) { plain[to + i] = packed[from + j]; });
  });
}

}  // namespace doppio::ops
