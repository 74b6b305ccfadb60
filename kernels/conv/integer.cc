// Direct integer convolution copies the windows of a block of pixels into rows, and multiplies
// those. Bytes are so cheap to copy that this costs a few percent.
#include <cstring>
#include <utility>

#include "doppio/kernels/conv/direct.h"
#include "doppio/kernels/conv/integer_kernels.h"
#include "doppio/kernels/gemm/integer_products.h"

namespace doppio::ops {
namespace {

class WindowGatherer {
 public:
  explicit WindowGatherer(const Convolution& conv)
      : extents_(conv.window.ThreeExtents()),
        channels_(conv.window.channels),
        tap_bytes_(channels_ / conv.groups),
        x_bytes_(conv.input().elements()) {
    std::array<Extent, 3> inside = extents_;
    for (Extent& extent : inside) {
      extent.pad_begin = 0;
      extent.out = 1;
      if (extent.span() > extent.in) return;
    }
    const bool taps_touch = inside[2].dilation == 1 && conv.groups == 1;
    segment_bytes_ = tap_bytes_ * (taps_touch ? std::exchange(inside[2].kernel, 1) : 1);
    WindowWalk(inside, 0).ForEachTap(
        [&](int64_t pixel) { segments_.push_back(pixel * channels_); });
  }

  void operator()(const RowsToGather& given) const {
    // Copies, since a store of bytes could change anything else, for all that the compiler knows.
    const RowsToGather g = given;
    const int64_t segment_bytes = segment_bytes_;
    const std::span<const int64_t> segments = segments_;
    const auto copy = [g, x_bytes = x_bytes_](int64_t from, int64_t bytes, uint8_t* to) {
      constexpr int64_t kShort = RowsToGather::kSlack;
      from += g.a_offset;
      if (bytes > kShort || from + kShort > x_bytes) return std::copy_n(g.a + from, bytes, to);
      std::memcpy(to, g.a + from, kShort);  // A fixed size needs no call.
      return to + bytes;
    };
    WindowWalk window(extents_, g.rows.begin);
    for (int64_t i = 0; i < g.rows.size(); ++i, window.Advance()) {
      uint8_t* to = g.to + i * g.to_stride;
      if (const std::optional<int64_t> corner = window.CornerIfInside()) {
        const int64_t first = *corner * channels_;
        for (const int64_t segment : segments) to = copy(first + segment, segment_bytes, to);
        continue;
      }
      window.ForEachTap([&](int64_t pixel) {
        to = pixel < 0 ? std::fill_n(to, tap_bytes_, g.zero_point)
                       : copy(pixel * channels_, tap_bytes_, to);
      });
    }
  }

 private:
  std::array<Extent, 3> extents_;
  int64_t channels_;
  int64_t tap_bytes_;
  int64_t x_bytes_;
  // The runs of bytes in a window without padding, from its corner.
  std::vector<int64_t> segments_;
  int64_t segment_bytes_ = 0;
};

Kernel PrepareDirectInteger(const Convolution& conv, const Requantization& how,
                            const CpuDevice& cpu, const IntegerConfig& config) {
  const FilterLayout layout = conv.Filters();
  const int64_t group_bytes = PanelsOf(layout.filters) * config.PanelBytes(layout.depth());
  IntegerProducts products = {
      {conv.groups, conv.output().outer, layout.filters, layout.depth()},
      [=](int64_t group) -> IntegerProducts::Offsets {
        const int64_t column = group * layout.filters;
        return {group * layout.channels, group * group_bytes, column, column};
      },
      conv.filters,
      conv.window.channels};
  const auto is_pointwise = [](const Extent& e) {
    return e.kernel == 1 && e.stride == 1 && e.pad_begin == 0 && e.out == e.in;
  };
  if (layout.depth() > 0 && !std::ranges::all_of(conv.window.extents, is_pointwise))
    products.gather = WindowGatherer(conv);
  return PrepareIntegerProducts(products, how, cpu, config);
}

// Depthwise filters are packed as one group, as they are in float32.
FilterLayout AsPanels(const Convolution& conv, FilterLayout layout) {
  if (IsDepthwise(conv)) std::swap(layout.groups, layout.filters);
  return layout;
}

}  // namespace

int64_t PackedIntegerBytes(const Convolution& conv, const IntegerConfig& config) {
  return PackedIntegerBytes(PackedLayoutOf(conv), config) +
         (IsDepthwise(conv) ? IntegerDepthwiseBytes(conv) : IntegerWinogradBytes(conv, config));
}

void PackIntegerFilters(const Convolution& conv, const FilterLayout& layout,
                        const IntegerWeights& weights, void* packed, const IntegerConfig& config) {
  PackIntegerWeights(AsPanels(conv, layout), weights, packed, config);
  if (IsDepthwise(conv)) {
    PackIntegerDepthwise(conv, config, static_cast<std::byte*>(packed));
  } else if (IntegerWinogradBytes(conv, config) > 0) {
    PackIntegerWinograd(conv, config, static_cast<std::byte*>(packed));
  }
}

void UnpackIntegerFilters(const Convolution& conv, const FilterLayout& layout, DType dtype,
                          const void* packed, void* plain, const IntegerConfig& config) {
  UnpackIntegerWeights(AsPanels(conv, layout), dtype, packed, plain, config);
}

Kernel PrepareIntegerConv(const Convolution& conv, const Requantization& how, const CpuDevice& cpu,
                          const IntegerConfig& config) {
  if (IsDepthwise(conv)) return PrepareIntegerDepthwise(conv, how, cpu, config);
  Kernel direct = PrepareDirectInteger(conv, how, cpu, config);
  if (IntegerWinogradBytes(conv, config) == 0) return direct;
  return PrepareIntegerWinograd(conv, how, std::move(direct), cpu, config);
}

}  // namespace doppio::ops
