#include "doppio/kernels/gemm/filters.h"

#include "doppio/kernels/copy/transpose.h"

namespace doppio::ops {
namespace {

// Calls `visit(plain offset, packed offset, filters)` on each panel.
template <class Visit>
void ForEachPanel(const FilterLayout& layout, const Visit& visit) {
  const int64_t panels = PanelsOf(layout.filters);
  ParallelForDynamic(layout.groups * panels, kPanelWidth * layout.depth(), [&](Share share) {
    for (int64_t panel = share.begin; panel < share.end; ++panel) {
      const int64_t filter = panel % panels * kPanelWidth;
      visit(layout.first + panel / panels * layout.filters * layout.depth() +
                filter * layout.filter_stride,
            panel * kPanelWidth * layout.depth(), std::min(kPanelWidth, layout.filters - filter));
    }
  });
}

}  // namespace

void PackFilters(const FilterLayout& layout, const float* plain, float* packed) {
  const TransposeFunction transpose = ChooseTranspose();
  const PackFunction pack = Float32GemmConfig().pack_b;
  const int64_t tap_elements = layout.channels * kPanelWidth;
  ForEachPanel(layout, [&](int64_t from, int64_t to, int64_t filters) {
    if (layout.channel_stride == 1 || layout.filter_stride == 1) {
      for (int64_t tap = 0; tap < layout.taps; ++tap) {
        pack({plain + from + tap * layout.tap_stride, layout.channel_stride, layout.filter_stride},
             layout.channels, filters, packed + to + tap * tap_elements, 0);
      }
      return;
    }
    // The taps are neighbours, though in reversed filters the last comes first.
    if (filters < kPanelWidth) std::fill_n(packed + to, kPanelWidth * layout.depth(), 0.0F);
    const int64_t lowest = layout.tap_stride < 0 ? layout.taps - 1 : 0;
    for (int64_t c = 0; c < layout.channels; ++c) {
      transpose(plain + from + c * layout.channel_stride - lowest, layout.filter_stride, filters,
                layout.taps, packed + to + c * kPanelWidth + lowest * tap_elements,
                layout.tap_stride * tap_elements);
    }
  });
}

void UnpackFilters(const FilterLayout& layout, const float* packed, float* plain) {
  ForEachPanel(layout, [&](int64_t to, int64_t from, int64_t filters) {
    for (int64_t channel = 0; channel < layout.channels; ++channel) {
      for (int64_t tap = 0; tap < layout.taps; ++tap) {
        float* first = plain + to + channel * layout.channel_stride + tap * layout.tap_stride;
        const float* row = packed + from + (tap * layout.channels + channel) * kPanelWidth;
        for (int64_t i = 0; i < filters; ++i) first[i * layout.filter_stride] = row[i];
      }
    }
  });
}

Kernel PreparePackFilters(const FilterLayout& layout) {
  return {"pack",
          [=](const Buffers& io) { PackFilters(layout, io.in<float>(0), io.out<float>(0)); }};
}

}  // namespace doppio::ops
