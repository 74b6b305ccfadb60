// A convolution's output cut into Winograd's tiles. With dilation, each sub-grid has its own.
#pragma once

#include "doppio/kernels/conv/convolution.h"
#include "doppio/kernels/winograd/transforms.h"

namespace doppio::ops {

// Holds transformed tiles: point p of tile t, from channel c on, is at
// first + p * point + t * tile + c / kPanelWidth * panel.
struct TileBuffer {
  float* first;
  int64_t point;
  int64_t tile;
  int64_t panel;

  TileBuffer From(int64_t first_tile) const {
    return {first + first_tile * tile, point, tile, panel};
  }
};

// The limit for a block of tiles. With the limit for the filters, it keeps scratch under 256 MiB.
constexpr int64_t kMaxBlockElements = 16 << 20;

// Pads the stride between points, so that they do not all map to one set of the cache.
constexpr int64_t PaddedStride(int64_t elements) {
  return elements / kPanelWidth % 2 == 0 ? elements + kPanelWidth : elements;
}

// For one group of a convolution that ChooseWinograd accepts. Tiles are numbered in row-major
// order.
class Tiling {
  struct Ignore {
    void operator()(const auto&...) const {}
  };

 public:
  Tiling(const Convolution& conv, int64_t points);

  int64_t tiles() const { return tiles_; }
  // The number of points in a whole tile.
  int64_t points() const { return points_ * points_; }
  // Along a side: the results of a tile, and the taps of a filter.
  int64_t side() const { return side_; }
  int64_t kernel() const { return points_ - side_ + 1; }
  int64_t batch() const { return batch_; }
  int64_t pad_top() const { return pad_top_; }
  int64_t pad_left() const { return pad_left_; }
  // "Winograd F(4x4,3x3)"
  std::string name() const { return fmt::format("Winograd F({0}x{0},{1}x{1})", side_, kernel()); }
  // How many tiles to process together. They fit the second-level cache, unless the filters are so
  // large that reading them `passes` times for each block would cost more.
  int64_t BlockTiles(int64_t passes) const;
  // The size of one tile's transformed input and output.
  int64_t TileElements() const {
    return points() * (PadToPanels(x_.channels) + PadToPanels(y_.channels));
  }
  // How many fewer FLOPs the products take than the direct algorithm.
  double saved_flops() const { return saved_flops_; }
  const Transforms& transforms() const { return transforms_; }
  const ImageLayout& x() const { return x_; }
  const ImageLayout& y() const { return y_; }

  // These transform `tiles`, the first of which is tile 0 of `transformed`. `inspect(tile, patch,
  // view)` sees each panel of each tile: the input as it is read, or the results before the
  // epilogue.
  template <class Inspect = Ignore>
  void ReadInput(const float* x, Interval tiles, const TileBuffer& transformed,
                 const Inspect& inspect = {}) const {
    Read(x_, x, /*is_input=*/true, tiles, transformed, inspect);
  }
  void ReadOutputGradient(const float* dy, Interval tiles, const TileBuffer& transformed) const {
    Read(y_, dy, /*is_input=*/false, tiles, transformed, Ignore());
  }
  template <class Inspect>
  void WriteOutput(const TileBuffer& transformed, Interval tiles, const Epilogue& epilogue,
                   float* y, const Inspect& inspect) const;

  template <class T>
  TileView<T> ViewAt(T* first, int64_t point_stride) const {
    return {first, points_ * point_stride, point_stride};
  }

 private:
  // The patch of a run of tiles stays in the first-level cache.
  static constexpr int64_t kMaxColumns = 52;
  struct alignas(64) PatchBuffer {
    float panels[kMaxPoints * kMaxColumns * kPanelWidth];
  };

  // The patch of tile `i` in a run.
  Patch TileOf(const Patch& run, int64_t i) const {
    return {run.image, run.top, run.left + i * side_ * y_.across, run.rows, run.rows, run.channel};
  }

  template <class Visit>
  void ForEachRun(Interval tiles, const ImageLayout& layout, int64_t margin,
                  const Visit& visit) const;
  template <class Inspect>
  void Read(const ImageLayout& layout, const float* data, bool is_input, Interval tiles,
            const TileBuffer& transformed, const Inspect& inspect) const;

  int64_t points_;
  int64_t side_;  // Of a tile of the output.
  int64_t batch_;
  int64_t pad_top_;
  int64_t pad_left_;
  ImageLayout x_;
  ImageLayout y_;
  // In one sub-grid.
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t tiles_;
  double saved_flops_;
  Transforms transforms_;
};

// Calls `visit(patch, first tile, tiles)` on runs of adjacent tiles, for each panel of channels.
// The patch covers their results and `margin` more pixels. NCHW gets long runs, which transpose
// faster.
template <class Visit>
void Tiling::ForEachRun(Interval tiles, const ImageLayout& layout, int64_t margin,
                        const Visit& visit) const {
  const int64_t longest = layout.channel_stride == 1 ? 1 : (kMaxColumns - margin) / side_;
  for (int64_t tile = tiles.begin, count = 0; tile < tiles.end; tile += count) {
    const auto [line, column] = std::div(tile, tile_columns_);
    const auto [band, phase_x] = std::div(line, y_.across);
    const auto [grid, row] = std::div(band, tile_rows_);
    const auto [image, phase_y] = std::div(grid, y_.down);
    const int64_t left = std::min(tile_columns_ - column, tiles.end - tile);
    count = internal::CeilDiv(left, internal::CeilDiv(left, longest));
    Patch patch = {image, phase_y + row * side_ * y_.down, phase_x + column * side_ * y_.across,
                   side_ + margin, count * side_ + margin};
    for (; patch.channel < layout.channels; patch.channel += kPanelWidth)
      visit(patch, tile - tiles.begin, count);
  }
}

template <class Inspect>
void Tiling::Read(const ImageLayout& layout, const float* data, bool is_input, Interval tiles,
                  const TileBuffer& transformed, const Inspect& inspect) const {
  const Transform transform = is_input ? transforms_.interpolate : transforms_.output.evaluate;
  PatchBuffer buffer;
  ForEachRun(tiles, layout, is_input ? points_ - side_ : 0,
             [&](Patch patch, int64_t tile, int64_t count) {
               patch.top -= is_input ? pad_top_ : 0;
               patch.left -= is_input ? pad_left_ : 0;
               TileView<const float> values = transforms_.read(layout, data, patch, buffer.panels);
               float* const first = transformed.first + tile * transformed.tile +
                                    patch.channel / kPanelWidth * transformed.panel;
               for (int64_t i = 0; i < count; ++i, values.first += side_ * values.column_stride) {
                 inspect(tile + i, TileOf(patch, i), values);
                 transform(values, ViewAt(first + i * transformed.tile, transformed.point));
               }
             });
}

template <class Inspect>
void Tiling::WriteOutput(const TileBuffer& transformed, Interval tiles, const Epilogue& epilogue,
                         float* y, const Inspect& inspect) const {
  PatchBuffer buffer;
  ForEachRun(tiles, y_, 0, [&](const Patch& patch, int64_t tile, int64_t count) {
    const float* first = transformed.first + tile * transformed.tile +
                         patch.channel / kPanelWidth * transformed.panel;
    for (int64_t i = 0; i < count; ++i) {
      const TileView<float> results = {buffer.panels + i * side_ * kPanelWidth,
                                       patch.columns * kPanelWidth, kPanelWidth};
      transforms_.output.gather(ViewAt(first + i * transformed.tile, transformed.point), results);
      inspect(tile + i, TileOf(patch, i), results);
    }
    transforms_.write(y_, buffer.panels, patch, epilogue, y);
  });
}

}  // namespace doppio::ops
