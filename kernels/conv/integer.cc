// Direct integer convolution copies the windows of a block of pixels into rows, and multiplies
// those. Bytes are so cheap to copy that this costs a few percent.
#include <cstring>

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
        group_channels_(channels_ / conv.groups),
        x_bytes_(conv.input().elements()) {}

  void operator()(const RowsToGather& given) const {
    // Copies, since a store of bytes could change anything else, for all that the compiler knows.
    const RowsToGather g = given;
    const WindowGatherer self = *this;
    const Extent across = extents_[2];
    const bool taps_touch = across.dilation == 1 && group_channels_ == channels_;
    WindowWalk window(extents_, g.rows.begin);
    for (int64_t i = 0; i < g.rows.size(); ++i, window.Advance()) {
      uint8_t* to = g.to + i * g.to_stride;
      const auto append = [&](int64_t pixel, int64_t bytes) {
        self.Copy(g, pixel, bytes, to);
        to += bytes;
      };
      const int64_t left = window.left();
      if (taps_touch && left >= 0 && left + across.kernel <= across.in) {
        window.ForEachRow([&](int64_t row) {
          append(row < 0 ? row : row + left, across.kernel * self.channels_);
        });
      } else {
        window.ForEachTap([&](int64_t pixel) { append(pixel, self.group_channels_); });
      }
    }
  }

 private:
  void Copy(const RowsToGather& g, int64_t pixel, int64_t bytes, uint8_t* to) const {
    constexpr int64_t kShort = RowsToGather::kSlack;
    const int64_t from = pixel * channels_ + g.a_offset;
    if (pixel < 0) {
      std::memset(to, g.zero_point, bytes);
    } else if (bytes <= kShort && from + kShort <= x_bytes_) {
      std::memcpy(to, g.a + from, kShort);  // A fixed size needs no call.
    } else {
      std::copy_n(g.a + from, bytes, to);
    }
  }

  std::array<Extent, 3> extents_;
  int64_t channels_;
  int64_t group_channels_;
  int64_t x_bytes_;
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
  if (!std::ranges::all_of(conv.window.extents, is_pointwise))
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
