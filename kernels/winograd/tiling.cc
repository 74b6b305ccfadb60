#include "doppio/kernels/winograd/tiling.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

// The windows of a pass along one axis, and where they lie in X and in Y, or in dX and in dY.
struct WindowPlaces {
  int64_t windows;
  int64_t spacing;  // Windows this far apart share pixels.
  TiledImage::Axis x;
  TiledImage::Axis y;
};

WindowPlaces PlaceWindows(ConvPass pass, const Extent& e) {
  const int64_t spacing = e.dilation / std::gcd(e.stride, e.dilation);
  if (pass != ConvPass::kInputGradient) return {e.out, spacing, {-e.pad_begin, e.stride}, {0, 1}};
  // A window that starts at pixel i of dY gives the pixels of dX that the filter's last taps, one
  // for each phase, join with that pixel. The first and the last window must reach dX's edges.
  const auto steps_to = [&](int64_t pixel) {
    return pixel > 0 ? CeilDiv(pixel, e.stride) : pixel / e.stride;
  };
  const int64_t last_taps = (e.kernel - PhasesAlong(e)) * e.dilation - e.pad_begin;
  const int64_t first = steps_to(e.pad_begin - (e.kernel - 1) * e.dilation);
  const int64_t windows = std::max<int64_t>(steps_to(e.in - last_taps) - first, 1);
  return {windows, spacing, {first * e.stride + last_taps, e.stride}, {first, 1}};
}

ImageLayout ImageLayoutOf(const Convolution& conv, int64_t channels, int64_t others,
                          int64_t Extent::*size, int64_t down, int64_t across) {
  const Window& window = conv.window;
  const int64_t area = window.Product(size);
  return {.channel_stride = window.channels_last ? 1 : area,
          .pixel_stride = window.channels_last ? channels + others : 1,
          .image_stride = (channels + others) * area,
          .channels = channels / conv.groups,
          .height = window.extents[0].*size,
          .width = window.extents[1].*size,
          .down = down,
          .across = across};
}

}  // namespace

Tiling::Tiling(ConvPass pass, const Convolution& conv, int64_t points)
    : points_(points),
      kernel_(conv.window.extents[0].kernel),
      split_(PhasesAlong(conv.window.extents[0])),
      side_(points - CeilDiv(kernel_, split_) + 1),
      batch_(conv.window.batch),
      transforms_(ChooseTransforms(points, phase_kernel())) {
  const bool uneven = kernel_ % split_ != 0;
  for (int64_t i = 0; i < split_ * split_; ++i) {
    const auto [row, column] = std::div(i, split_);
    phases_[i] = {i, row, column, {uneven && row == 1, uneven && column == 1}};
    products_ += phases_[i].missing.RowsOf(points) * phases_[i].missing.ColumnsOf(points);
  }

  const std::vector<Extent>& e = conv.window.extents;
  const WindowPlaces down = PlaceWindows(pass, e[0]);
  const WindowPlaces across = PlaceWindows(pass, e[1]);
  x_ = {ImageLayoutOf(conv, conv.window.channels, 0, &Extent::in, e[0].dilation, e[1].dilation),
        down.x, across.x, split_};
  y_ = {ImageLayoutOf(conv, conv.filters, conv.other_channels, &Extent::out, down.spacing,
                      across.spacing),
        down.y, across.y, 1};
  if (pass == ConvPass::kInputGradient) std::swap(x_, y_);
  x_.margin = CeilDiv(kernel_, y_.split) - x_.split;

  const auto axis = [&](const WindowPlaces& places) {
    return Axis{places.windows, places.spacing, std::min(places.spacing, places.windows),
                CeilDiv(CeilDiv(places.windows, places.spacing), side_)};
  };
  rows_ = axis(down);
  columns_ = axis(across);
  tiles_ = batch_ * rows_.grids * rows_.tiles * columns_.grids * columns_.tiles;
  saved_flops_ = conv.Flops() - 2 * static_cast<double>(products_ * conv.groups * x_.channels) *
                                    static_cast<double>(y_.channels) * static_cast<double>(tiles_);
}

std::string Tiling::name() const {
  return fmt::format("Winograd F({0}x{0},{1}x{1}{2})", side_, kernel_, split_ > 1 ? ",2" : "");
}

// NCHW gets long runs, which transpose faster. Without phases, the patch of a run stays in the
// first-level cache. With them it would not hold enough tiles, and longer rows stream better.
int64_t Tiling::LongestRun(const TiledImage& image) const {
  if (image.channel_stride == 1) return 1;
  const int64_t columns = image.split == 1 ? kShortRow : 3 * kShortRow;
  return std::min((columns - image.margin) / (side_ * image.split), columns_.tiles);
}

int64_t Tiling::PatchElements() const {
  const auto pixels = [&](const TiledImage& image) {
    const Patch patch = image.PixelsOf({.rows = side_, .columns = LongestRun(image) * side_});
    return patch.rows * patch.columns;
  };
  return std::max(pixels(x_), pixels(y_)) * kPanelWidth;
}

int64_t Tiling::BlockTiles(int64_t passes) const {
  constexpr int64_t kCachedElements = 192 << 10;
  const int64_t filters = products_ * x_.channels * y_.channels;
  const int64_t tiles = std::max(kCachedElements, passes * filters * 3 / 8) / TileElements();
  return std::max<int64_t>(
      std::min(std::clamp<int64_t>(tiles, 24, 96 * split_), kMaxBlockElements / TileElements()), 1);
}

}  // namespace doppio::ops
