// A convolution cut into Winograd's tiles. With dilation, each sub-grid has its own.
//
// At stride 2, the even taps along an axis meet only even pixels, and the odd taps odd ones. So the
// filter splits into four *phases*, each a small filter at stride 1 over a quarter of X. Y is their
// sum, and each gives its own quarter of dX. If the filter's size is odd, an odd phase is one tap
// short. Its value at infinity, the last point, is then zero, so it uses the other points only.
#pragma once

#include <numeric>

#include "doppio/kernels/conv/convolution.h"
#include "doppio/kernels/winograd/transforms.h"

namespace doppio::ops {

constexpr int64_t kMaxPhases = 4;

// The phases along an axis. A stride that divides the dilation only skips pixels, and makes one.
constexpr int64_t PhasesAlong(const Extent& e) { return e.stride / std::gcd(e.stride, e.dilation); }

struct FilterPhase {
  int64_t index;
  // Its first tap.
  int64_t row;
  int64_t column;
  Missing missing;
};

// Holds transformed tiles: point p of phase q of tile t, from channel c on, is at
// first + p * point + q * phase + t * tile + c / kPanelWidth * panel.
struct TileBuffer {
  float* first;
  int64_t point;
  int64_t phase;  // 0 if all phases share their values.
  int64_t tile;
  int64_t panel;
  bool cached;  // Whether the block is small enough to stay in the cache between its steps.

  TileBuffer From(int64_t first_tile) const {
    return {first + first_tile * tile, point, phase, tile, panel, cached};
  }
  float* At(int64_t p, const FilterPhase& q) const { return first + p * point + q.index * phase; }

  // The hardware does not foresee a walk across the points, and a matrix product prefetches only
  // its second operand.
  void Prefetch(const float* start, int64_t count, int64_t stride) const {
    for (int64_t i = 0; !cached && i < count; ++i) __builtin_prefetch(start + i * stride, 0, 2);
  }
};

// The limit for a block of tiles. With the limit for the filters, it keeps scratch under 256 MiB.
constexpr int64_t kMaxBlockElements = 16 << 20;

// Pads the stride between points, so that they do not all map to one set of the cache.
constexpr int64_t PaddedStride(int64_t elements) {
  return elements / kPanelWidth % 2 == 0 ? elements + kPanelWidth : elements;
}

// The input or the output of a pass, and where the windows lie in it.
struct TiledImage : ImageLayout {
  struct Axis {
    int64_t origin;  // The first pixel of window 0.
    int64_t stride;
  };

  Axis rows;
  Axis columns;
  int64_t split;   // The phases along an axis: 2 in X or dX at stride 2, and otherwise 1.
  int64_t margin;  // The pixels that a window shares with the next one in its sub-grid.

  int64_t phases() const { return split * split; }
  // The size of one point of a transformed tile.
  int64_t point_elements() const { return phases() * PadToPanels(channels); }
  // The pixels of a rectangle of windows.
  Patch PixelsOf(const Patch& windows) const {
    return {windows.image,
            rows.origin + windows.top * rows.stride,
            columns.origin + windows.left * columns.stride,
            windows.rows * split + margin,
            windows.columns * split + margin,
            windows.channel};
  }
};

// For one group of a convolution that ChooseWinograd accepts. A tile is a square of windows, and
// tiles are numbered in row-major order. For dX, `x` is dY, `y` is dX, and the filters are
// reversed.
class Tiling {
  struct Ignore {
    void operator()(const auto&...) const {}
  };

 public:
  Tiling(ConvPass pass, const Convolution& conv, int64_t points);

  int64_t tiles() const { return tiles_; }
  // Along a side: the points and the windows of a tile, and the taps of a filter and of its first
  // phase.
  int64_t side_points() const { return points_; }
  int64_t side() const { return side_; }
  int64_t kernel() const { return kernel_; }
  int64_t phase_kernel() const { return points_ - side_ + 1; }
  // The number of points in a whole tile, and of those that the phases use between them.
  int64_t points() const { return points_ * points_; }
  int64_t products() const { return products_; }
  std::span<const FilterPhase> phases() const { return std::span(phases_).first(split_ * split_); }
  // Calls `visit(phase)` for those that use a point.
  template <class Visit>
  void ForEachPhaseAt(int64_t point, const Visit& visit) const;

  int64_t batch() const { return batch_; }
  // "Winograd F(4x4,3x3)", or with phases "Winograd F(6x6,5x5,2)".
  std::string name() const;
  // How many tiles to process together. They fit the second-level cache, unless the filters are so
  // large that reading them `passes` times for each block would cost more.
  int64_t BlockTiles(int64_t passes) const;
  // The size of one tile's transformed input and output.
  int64_t TileElements() const { return points() * (x_.point_elements() + y_.point_elements()); }
  bool StaysCached(int64_t tiles) const { return tiles * TileElements() <= 1 << 20; }
  // The size of the `patch` that each thread needs for the functions below.
  int64_t PatchElements() const;
  // How many fewer FLOPs the products take than the direct algorithm.
  double saved_flops() const { return saved_flops_; }
  const Transforms& transforms() const { return transforms_; }
  const TiledImage& x() const { return x_; }
  const TiledImage& y() const { return y_; }
  // How many of a tile's rows and columns of windows exist.
  int64_t RowsOf(const Patch& tile) const { return rows_.WindowsFrom(tile.top, side_); }
  int64_t ColumnsOf(const Patch& tile) const { return columns_.WindowsFrom(tile.left, side_); }

  // These transform `tiles`, the first of which is tile 0 of `transformed`. `inspect` sees each
  // panel of each tile: as (tile, windows, pixels) when the input is read, and as (tile, windows,
  // phase, results) before the epilogue.
  template <class Inspect = Ignore>
  void ReadInput(const float* x, Interval tiles, const TileBuffer& transformed, float* patch,
                 const Inspect& inspect = {}) const {
    Read(x_, x, transforms_.interpolate, tiles, transformed, patch, inspect);
  }
  void ReadOutputGradient(const float* dy, Interval tiles, const TileBuffer& transformed,
                          float* patch) const {
    Read(y_, dy, transforms_.output.evaluate, tiles, transformed, patch, Ignore());
  }
  template <class Inspect>
  void WriteOutput(const TileBuffer& transformed, Interval tiles, const Epilogue& epilogue,
                   float* y, float* patch, const Inspect& inspect) const;

  // The points of a phase, the first of which is at `first`.
  template <class T>
  TileView<T> PointsOf(const FilterPhase& phase, T* first, int64_t point_stride) const {
    return {first, points_ * point_stride, point_stride, phase.missing};
  }
  // The taps of a phase. `first` is the first tap of the whole filter.
  template <class T>
  TileView<T> TapsOf(const FilterPhase& phase, T* first, int64_t tap_stride) const {
    return Part(phase, split_, TileView<T>{first, kernel_ * tap_stride, tap_stride});
  }

 private:
  struct Axis {
    int64_t windows;
    int64_t spacing;  // From one window to the next in its sub-grid.
    int64_t grids;
    int64_t tiles;  // In one sub-grid.

    int64_t WindowsFrom(int64_t first, int64_t most) const {
      return Inside(first, most, spacing, windows).end;
    }
  };

  // Adjacent tiles, and one panel of their channels.
  struct Run {
    Patch windows;
    int64_t first;
    int64_t tiles;
  };

  template <class T>
  static TileView<T> Part(const FilterPhase& phase, int64_t split, const TileView<T>& whole) {
    return {whole.first + phase.row * whole.row_stride + phase.column * whole.column_stride,
            split * whole.row_stride, split * whole.column_stride, phase.missing};
  }

  // Like std::div, but inline, and quick for the usual single sub-grid.
  static std::pair<int64_t, int64_t> Divide(int64_t a, int64_t b) {
    return b > 1 ? std::pair(a / b, a % b) : std::pair(a, int64_t{0});
  }
  // The windows of tile `i` in a run.
  Patch TileOf(const Run& run, int64_t i) const {
    const Patch& all = run.windows;
    return {all.image, all.top, all.left + i * side_ * columns_.spacing, side_, side_, all.channel};
  }
  // The points of that tile. Prefetches those of the tile that comes next.
  float* PointsIn(const TileBuffer& buffer, const Run& run, int64_t i,
                  const FilterPhase& phase) const {
    float* const first =
        buffer.From(run.first).At(0, phase) + run.windows.channel / kPanelWidth * buffer.panel;
    buffer.Prefetch(first + (i + 1 < run.tiles ? (i + 1) * buffer.tile : buffer.panel), points(),
                    buffer.point);
    return first + i * buffer.tile;
  }

  // Calls `visit(phase, image.split)`. With constants, an image without phases pays nothing for
  // them.
  template <class Visit>
  [[gnu::flatten]] void ForEachPhaseOf(const TiledImage& image, const Visit& visit) const {
    if (image.split == 1) return visit(FilterPhase{}, 1);
    for (const FilterPhase& phase : phases_) visit(phase, 2);
  }

  int64_t LongestRun(const TiledImage& image) const;
  template <class Visit>
  void ForEachRun(Interval tiles, const TiledImage& image, const Visit& visit) const;
  template <class Inspect>
  void Read(const TiledImage& image, const float* data, Transform transform, Interval tiles,
            const TileBuffer& transformed, float* patch, const Inspect& inspect) const;

  int64_t points_;
  int64_t kernel_;
  int64_t split_;
  int64_t side_;
  int64_t batch_;
  std::array<FilterPhase, kMaxPhases> phases_ = {};
  int64_t products_ = 0;
  TiledImage x_;
  TiledImage y_;
  Axis rows_;
  Axis columns_;
  int64_t tiles_;
  double saved_flops_;
  Transforms transforms_;
};

template <class Visit>
void Tiling::ForEachPhaseAt(int64_t point, const Visit& visit) const {
  const bool last_row = point >= points() - points_;
  const bool last_column = (point + 1) % points_ == 0;
  for (const FilterPhase& phase : phases()) {
    if (!(phase.missing.row && last_row) && !(phase.missing.column && last_column)) visit(phase);
  }
}

template <class Visit>
void Tiling::ForEachRun(Interval tiles, const TiledImage& image, const Visit& visit) const {
  const int64_t longest = LongestRun(image);
  for (int64_t tile = tiles.begin, count = 0; tile < tiles.end; tile += count) {
    const auto [line, column] = Divide(tile, columns_.tiles);
    const auto [band, grid_column] = Divide(line, columns_.grids);
    const auto [grid, row] = Divide(band, rows_.tiles);
    const auto [index, grid_row] = Divide(grid, rows_.grids);
    const int64_t left = std::min(columns_.tiles - column, tiles.end - tile);
    count = longest == 1 ? 1 : internal::CeilDiv(left, internal::CeilDiv(left, longest));
    Patch windows = {index, grid_row + row * side_ * rows_.spacing,
                     grid_column + column * side_ * columns_.spacing, side_, count * side_};
    for (; windows.channel < image.channels; windows.channel += kPanelWidth)
      visit(Run{windows, tile - tiles.begin, count});
  }
}

template <class Inspect>
void Tiling::Read(const TiledImage& image, const float* data, Transform transform, Interval tiles,
                  const TileBuffer& transformed, float* patch, const Inspect& inspect) const {
  ForEachRun(tiles, image, [&](const Run& run) {
    TileView<const float> pixels =
        transforms_.read(image, data, image.PixelsOf(run.windows), patch);
    for (int64_t i = 0; i < run.tiles; ++i) {
      inspect(run.first + i, TileOf(run, i), pixels);
      ForEachPhaseOf(image, [&](const FilterPhase& phase, int64_t split) {
        transform(Part(phase, split, pixels),
                  PointsOf(phase, PointsIn(transformed, run, i, phase), transformed.point));
      });
      pixels.first += side_ * image.split * pixels.column_stride;
    }
  });
}

template <class Inspect>
void Tiling::WriteOutput(const TileBuffer& transformed, Interval tiles, const Epilogue& epilogue,
                         float* y, float* patch, const Inspect& inspect) const {
  ForEachRun(tiles, y_, [&](const Run& run) {
    const Patch all = y_.PixelsOf(run.windows);
    const TileView<float> pixels = {patch, all.columns * kPanelWidth, kPanelWidth};
    for (int64_t i = 0; i < run.tiles; ++i) {
      ForEachPhaseOf(y_, [&](const FilterPhase& phase, int64_t split) {
        // Of a window's two pixels of dX, the odd taps give the first.
        const TileView<float> results = {
            pixels.At(split - 1 - phase.row, (i * side_ + 1) * split - 1 - phase.column),
            split * pixels.row_stride, split * pixels.column_stride};
        transforms_.output.gather(
            PointsOf<const float>(phase, PointsIn(transformed, run, i, phase), transformed.point),
            results);
        inspect(run.first + i, TileOf(run, i), phase, results);
      });
    }
    transforms_.write(y_, patch, all, epilogue, y);
  });
}

}  // namespace doppio::ops
