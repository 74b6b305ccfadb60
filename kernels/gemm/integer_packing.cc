#include <cstring>

#include "doppio/kernels/gemm/integer.h"

namespace doppio::ops {
namespace {

// One panel of a layer's filters.
struct PanelOfFilters {
  PanelOfFilters(const FilterLayout& layout, int64_t index)
      : layout(layout),
        first(index / PanelsOf(layout.filters) * layout.filters +
              index % PanelsOf(layout.filters) * kPanelWidth),
        count(std::min(kPanelWidth, layout.filters - first % layout.filters)) {}

  // Calls `visit(plain, packed)` with the two offsets of each weight.
  template <class Visit>
  void ForEachWeight(const Visit& visit) const {
    const FilterLayout w = layout;
    if (w.channels == 0) return;
    const int64_t start =
        w.first + first / w.filters * w.filters * w.depth() + first % w.filters * w.filter_stride;
    for (int64_t tap = 0, k = 0; tap < w.taps; ++tap) {
      for (int64_t channel = 0; channel < w.channels; ++channel, ++k) {
        const int64_t plain = start + tap * w.tap_stride + channel * w.channel_stride;
        const int64_t packed = k / kQuad * kPanelQuadBytes + k % kQuad;
        for (int64_t j = 0, n = count; j < n; ++j)
          visit(plain + j * w.filter_stride, packed + j * kQuad);
      }
    }
  }

  const FilterLayout& layout;
  int64_t first;  // Among the filters of all groups.
  int64_t count;
};

// Flipping this bit takes 128 from an unsigned weight.
std::byte SignBitOf(DType dtype) { return std::byte(dtype == DType::kUInt8 ? 0x80 : 0); }

void DescribeColumns(const PanelOfFilters& filters, const IntegerWeights& weights, int64_t quads,
                     IntegerPanel& panel) {
  std::array<uint32_t, kPanelQuadBytes> totals = {};
  const auto* row = reinterpret_cast<const int8_t*>(panel.weights());
  for (int64_t quad = 0; quad < quads; ++quad, row += kPanelQuadBytes) {
    for (int64_t i = 0; i < kPanelQuadBytes; ++i) totals[i] += row[i];
  }
  const std::span<const int32_t> zero_points = weights.zero_points;
  for (int64_t j = 0; j < filters.count; ++j) {
    const int64_t filter = filters.first + j;
    const int32_t zero =
        zero_points.empty() ? 0 : zero_points[zero_points.size() == 1 ? 0 : filter];
    panel.bias[j] = weights.bias != nullptr ? weights.bias[filter] : 0;
    panel.zero_points[j] = zero - static_cast<int32_t>(SignBitOf(weights.dtype));
    int64_t total = -filters.layout.depth() * panel.zero_points[j];
    for (int64_t k = 0; k < kQuad; ++k) total += totals[j * kQuad + k];
    panel.totals[j] = static_cast<int32_t>(total);
  }
}

template <class Visit>
void ForEachIntegerPanel(const FilterLayout& layout, const IntegerConfig& config,
                         const Visit& visit) {
  const int64_t bytes = config.PanelBytes(layout.depth());
  ParallelFor(layout.groups * PanelsOf(layout.filters), bytes, [&](Share share) {
    for (int64_t i = share.begin; i < share.end; ++i) visit(PanelOfFilters(layout, i), i * bytes);
  });
}

}  // namespace

int64_t PackedIntegerBytes(const FilterLayout& layout, const IntegerConfig& config) {
  return layout.groups * PanelsOf(layout.filters) * config.PanelBytes(layout.depth());
}

void PackIntegerWeights(const FilterLayout& layout, const IntegerWeights& weights, void* packed,
                        const IntegerConfig& config) {
  const int64_t quads = config.Quads(layout.depth());
  ForEachIntegerPanel(layout, config, [&](const PanelOfFilters& filters, int64_t offset) {
    void* const start = static_cast<std::byte*>(packed) + offset;
    std::memset(start, 0, config.PanelBytes(layout.depth()));
    IntegerPanel& panel = *static_cast<IntegerPanel*>(start);
    filters.ForEachWeight([from = static_cast<const std::byte*>(weights.data), to = panel.weights(),
                           sign = SignBitOf(weights.dtype)](int64_t plain, int64_t place) {
      to[place] = from[plain] ^ sign;
    });
    DescribeColumns(filters, weights, quads, panel);
    if (config.write_plan != nullptr) config.write_plan(panel.weights(), quads);
  });
}

void UnpackIntegerWeights(const FilterLayout& layout, DType dtype, const void* packed, void* plain,
                          const IntegerConfig& config) {
  ForEachIntegerPanel(layout, config, [&](const PanelOfFilters& filters, int64_t offset) {
    filters.ForEachWeight(
        [from = PanelAt(packed, offset).weights(), to = static_cast<std::byte*>(plain),
         sign = SignBitOf(dtype)](int64_t at, int64_t place) { to[at] = from[place] ^ sign; });
  });
}

}  // namespace doppio::ops
