#include "doppio/kernels/winograd/tiling.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

ImageLayout ImageLayoutOf(const Convolution& conv, int64_t channels, int64_t others,
                          int64_t Extent::*size) {
  const Window& window = conv.window;
  const int64_t area = window.Product(size);
  return {.channel_stride = window.channels_last ? 1 : area,
          .pixel_stride = window.channels_last ? channels + others : 1,
          .image_stride = (channels + others) * area,
          .channels = channels / conv.groups,
          .height = window.extents[0].*size,
          .width = window.extents[1].*size,
          .down = window.extents[0].dilation,
          .across = window.extents[1].dilation};
}

}  // namespace

Tiling::Tiling(const Convolution& conv, int64_t points)
    : points_(points),
      side_(points - conv.window.extents[0].kernel + 1),
      batch_(conv.window.batch),
      pad_top_(conv.window.extents[0].pad_begin),
      pad_left_(conv.window.extents[1].pad_begin),
      x_(ImageLayoutOf(conv, conv.window.channels, 0, &Extent::in)),
      y_(ImageLayoutOf(conv, conv.filters, conv.other_channels, &Extent::out)),
      tile_rows_(CeilDiv(y_.height, y_.down * side_)),
      tile_columns_(CeilDiv(y_.width, y_.across * side_)),
      tiles_(conv.window.batch * y_.down * tile_rows_ * y_.across * tile_columns_),
      saved_flops_(conv.Flops() -
                   2 * static_cast<double>(points * points * x_.channels * conv.filters) *
                       static_cast<double>(tiles_)),
      transforms_(ChooseTransforms(points, conv.window.extents[0].kernel)) {}

int64_t Tiling::BlockTiles(int64_t passes) const {
  constexpr int64_t kCachedElements = 192 << 10;
  const int64_t filters = points() * x_.channels * y_.channels;
  const int64_t tiles = std::max(kCachedElements, passes * filters * 3 / 8) / TileElements();
  return std::max<int64_t>(
      std::min(std::clamp<int64_t>(tiles, 24, 96), kMaxBlockElements / TileElements()), 1);
}

}  // namespace doppio::ops
