#include "doppio/operators/winograd/tiling.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

// The patch of a run of tiles stays in the first-level cache.
constexpr int64_t kMaxColumns = 52;
constexpr int64_t kMaxRows = 8;

struct alignas(64) PatchBuffer {
  float strips[kMaxRows * kMaxColumns * kStrip];
};

Planes PlanesOf(const Convolution& conv, int64_t channels, int64_t others, int64_t Extent::*size) {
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
      pad_top_(conv.window.extents[0].pad_begin),
      pad_left_(conv.window.extents[1].pad_begin),
      x_(PlanesOf(conv, conv.window.channels, 0, &Extent::in)),
      y_(PlanesOf(conv, conv.filters, conv.other_channels, &Extent::out)),
      tile_rows_(CeilDiv(y_.height, y_.down * side_)),
      tile_columns_(CeilDiv(y_.width, y_.across * side_)),
      tiles_(conv.window.batch * y_.down * tile_rows_ * y_.across * tile_columns_),
      transforms_(ChooseTransforms(points, conv.window.extents[0].kernel)) {}

int64_t Tiling::BlockTiles(int64_t passes) const {
  constexpr int64_t kCachedElements = 192 << 10;
  const int64_t filters = points() * x_.channels * y_.channels;
  const int64_t tiles = std::max(kCachedElements, passes * filters * 3 / 8) / TileElements();
  return std::max<int64_t>(
      std::min(std::clamp<int64_t>(tiles, 24, 96), kMaxBlockElements / TileElements()), 1);
}

// Calls `visit(patch, first tile, tiles)` on neighbours in a row, for each strip of channels. The
// patch is theirs in the output, and `margin` more. Planes are turned a long run at a time.
template <class Visit>
void Tiling::ForEachRun(Interval tiles, const Planes& planes, int64_t margin,
                        const Visit& visit) const {
  const int64_t longest = planes.channel_stride == 1 ? 1 : (kMaxColumns - margin) / side_;
  for (int64_t tile = tiles.begin, count = 0; tile < tiles.end; tile += count) {
    const auto [line, column] = std::div(tile, tile_columns_);
    const auto [band, phase_x] = std::div(line, y_.across);
    const auto [grid, row] = std::div(band, tile_rows_);
    const auto [image, phase_y] = std::div(grid, y_.down);
    const int64_t left = std::min(tile_columns_ - column, tiles.end - tile);
    count = CeilDiv(left, CeilDiv(left, longest));
    Patch patch = {image, phase_y + row * side_ * y_.down, phase_x + column * side_ * y_.across,
                   side_ + margin, count * side_ + margin};
    for (; patch.channel < planes.channels; patch.channel += kStrip)
      visit(patch, tile - tiles.begin, count);
  }
}

void Tiling::Read(const Planes& planes, const float* data, bool is_input, Interval tiles,
                  const Spectra& spectra) const {
  const Transform transform = is_input ? transforms_.interpolate : transforms_.output.evaluate;
  PatchBuffer buffer;
  ForEachRun(
      tiles, planes, is_input ? points_ - side_ : 0, [&](Patch patch, int64_t tile, int64_t count) {
        patch.top -= is_input ? pad_top_ : 0;
        patch.left -= is_input ? pad_left_ : 0;
        const StripGrid<const float> read = patches_.read(planes, data, patch, buffer.strips);
        float* const first =
            spectra.first + tile * spectra.tile + patch.channel / kStrip * spectra.strip;
        for (int64_t i = 0; i < count; ++i) {
          transform(
              {read.first + i * side_ * read.column_stride, read.row_stride, read.column_stride},
              GridAt(first + i * spectra.tile, spectra.point));
        }
      });
}

void Tiling::ReadInput(const float* x, Interval tiles, const Spectra& spectra) const {
  Read(x_, x, /*is_input=*/true, tiles, spectra);
}

void Tiling::ReadOutputGradient(const float* dy, Interval tiles, const Spectra& spectra) const {
  Read(y_, dy, /*is_input=*/false, tiles, spectra);
}

void Tiling::WriteOutput(const Spectra& spectra, Interval tiles, const Epilogue& epilogue,
                         float* y) const {
  PatchBuffer buffer;
  ForEachRun(tiles, y_, 0, [&](const Patch& patch, int64_t tile, int64_t count) {
    const float* first =
        spectra.first + tile * spectra.tile + patch.channel / kStrip * spectra.strip;
    for (int64_t i = 0; i < count; ++i) {
      transforms_.output.gather(
          GridAt(first + i * spectra.tile, spectra.point),
          {buffer.strips + i * side_ * kStrip, patch.columns * kStrip, kStrip});
    }
    patches_.write(y_, buffer.strips, patch, epilogue, y);
  });
}

}  // namespace doppio::ops
