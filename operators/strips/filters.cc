#include "doppio/operators/strips/filters.h"

#include "doppio/operators/movement/transpose.h"

namespace doppio::ops {
namespace {

// Calls `visit(plain offset, packed offset, filters)` on each strip.
template <class Visit>
void ForEachStrip(const FilterLayout& layout, const Visit& visit) {
  const int64_t strips = StripsOf(layout.filters);
  ParallelFor(layout.groups * strips, kStrip * layout.depth(), [&](Share share) {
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
  const bool in_rows =
      layout.channel_stride == 1 && (layout.taps == 1 || layout.tap_stride == layout.channels);
  ForEachStrip(layout, [&](int64_t from, int64_t to, int64_t filters) {
    if (filters < kStrip) std::fill_n(packed + to, kStrip * layout.depth(), 0.0F);
    if (in_rows)
      return transpose(plain + from, layout.filter_stride, filters, layout.depth(), packed + to,
                       kStrip);
    ForEachElement(layout, filters,
                   [=](int64_t i, int64_t j) { packed[to + j] = plain[from + i]; });
  });
}

void UnpackFilters(const FilterLayout& layout, const float* packed, float* plain) {
  ForEachStrip(layout, [&](int64_t to, int64_t from, int64_t filters) {
    ForEachElement(layout, filters,
                   [=](int64_t i, int64_t j) { plain[to + i] = packed[from + j]; });
  });
}

}  // namespace doppio::ops
