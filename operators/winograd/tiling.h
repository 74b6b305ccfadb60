// A convolution's output cut into Winograd's tiles. With dilation, each sub-grid has its own.
#pragma once

#include "doppio/operators/conv/conv.h"
#include "doppio/operators/winograd/patches.h"

namespace doppio::ops {

// Where tiles go once transformed: point p of tile t, from channel c on, is at
// first + p * point + t * tile + c / kStrip * strip.
struct Spectra {
  float* first;
  int64_t point;
  int64_t tile;
  int64_t strip;

  Spectra From(int64_t first_tile) const { return {first + first_tile * tile, point, tile, strip}; }
};

// What a block of tiles may take, which with the filters' own share keeps scratch under 256 MiB.
constexpr int64_t kMaxBlockElements = 16 << 20;

// A stride from point to point that does not bring them all to one set of the cache.
constexpr int64_t Staggered(int64_t elements) {
  return elements / kStrip % 2 == 0 ? elements + kStrip : elements;
}

// For one group of a convolution that ChooseWinograd accepts. Tiles are numbered in row-major
// order.
class Tiling {
 public:
  Tiling(const Convolution& conv, int64_t points);

  int64_t tiles() const { return tiles_; }
  // Of a whole tile: the square of those along a side.
  int64_t points() const { return points_ * points_; }
  // Along a side: the results of a tile, and the taps of a filter.
  int64_t side() const { return side_; }
  int64_t kernel() const { return points_ - side_ + 1; }
  int64_t batch() const { return batch_; }
  int64_t pad_top() const { return pad_top_; }
  int64_t pad_left() const { return pad_left_; }
  // "Winograd F(4x4,3x3)"
  std::string name() const { return fmt::format("Winograd F({0}x{0},{1}x{1})", side_, kernel()); }
  // The tiles that suit a block. They would fit the second-level cache, unless the filters are so
  // large that passing over them `passes` times for each block would cost more.
  int64_t BlockTiles(int64_t passes) const;
  // Of one tile's input and output, once transformed.
  int64_t TileElements() const {
    return points() * (InWholeStrips(x_.channels) + InWholeStrips(y_.channels));
  }
  // Of `direct`, the FLOPs of the direct algorithm, those that the products here do not do.
  double SavedFlops(const Convolution& direct) const {
    return direct.Flops() -
           2 * static_cast<double>(direct.groups * points() * x_.channels * y_.channels) *
               static_cast<double>(tiles_);
  }
  const Transforms& transforms() const { return transforms_; }
  const PatchFunctions& patches() const { return patches_; }
  const Planes& x() const { return x_; }
  const Planes& y() const { return y_; }

  // Each works on `tiles`, and the first of those is tile 0 of `spectra`. `see(tile, patch, grid)`
  // is shown each strip of each tile: the input as it is read, or the results before the epilogue.
  template <class See>
  void ReadInput(const float* x, Interval tiles, const Spectra& spectra, const See& see) const {
    Read(x_, x, /*is_input=*/true, tiles, spectra, see);
  }
  void ReadInput(const float* x, Interval tiles, const Spectra& spectra) const {
    ReadInput(x, tiles, spectra, Unseen);
  }
  void ReadOutputGradient(const float* dy, Interval tiles, const Spectra& spectra) const {
    Read(y_, dy, /*is_input=*/false, tiles, spectra, Unseen);
  }
  template <class See>
  void WriteOutput(const Spectra& spectra, Interval tiles, const Epilogue& epilogue, float* y,
                   const See& see) const;

  template <class T>
  StripGrid<T> GridAt(T* first, int64_t point_stride) const {
    return {first, points_ * point_stride, point_stride};
  }

 private:
  // The patch of a run of tiles stays in the first-level cache.
  static constexpr int64_t kMaxColumns = 52;
  struct alignas(64) PatchBuffer {
    float strips[kMaxPoints * kMaxColumns * kStrip];
  };

  static void Unseen(int64_t, const Patch&, const StripGrid<const float>&) {}

  // Of tile `i` in a run.
  Patch TileOf(const Patch& run, int64_t i) const {
    return {run.image, run.top, run.left + i * side_ * y_.across, run.rows, run.rows, run.channel};
  }

  template <class Visit>
  void ForEachRun(Interval tiles, const Planes& planes, int64_t margin, const Visit& visit) const;
  template <class See>
  void Read(const Planes& planes, const float* data, bool is_input, Interval tiles,
            const Spectra& spectra, const See& see) const;

  int64_t points_;
  int64_t side_;  // Of a tile of the output.
  int64_t batch_;
  int64_t pad_top_;
  int64_t pad_left_;
  Planes x_;
  Planes y_;
  // In one sub-grid.
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t tiles_;
  Transforms transforms_;
  PatchFunctions patches_ = ChoosePatchFunctions();
};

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
    count = internal::CeilDiv(left, internal::CeilDiv(left, longest));
    Patch patch = {image, phase_y + row * side_ * y_.down, phase_x + column * side_ * y_.across,
                   side_ + margin, count * side_ + margin};
    for (; patch.channel < planes.channels; patch.channel += kStrip)
      visit(patch, tile - tiles.begin, count);
  }
}

template <class See>
void Tiling::Read(const Planes& planes, const float* data, bool is_input, Interval tiles,
                  const Spectra& spectra, const See& see) const {
  const Transform transform = is_input ? transforms_.interpolate : transforms_.output.evaluate;
  PatchBuffer buffer;
  ForEachRun(tiles, planes, is_input ? points_ - side_ : 0,
             [&](Patch patch, int64_t tile, int64_t count) {
               patch.top -= is_input ? pad_top_ : 0;
               patch.left -= is_input ? pad_left_ : 0;
               StripGrid<const float> values = patches_.read(planes, data, patch, buffer.strips);
               float* const first =
                   spectra.first + tile * spectra.tile + patch.channel / kStrip * spectra.strip;
               for (int64_t i = 0; i < count; ++i, values.first += side_ * values.column_stride) {
                 see(tile + i, TileOf(patch, i), values);
                 transform(values, GridAt(first + i * spectra.tile, spectra.point));
               }
             });
}

template <class See>
void Tiling::WriteOutput(const Spectra& spectra, Interval tiles, const Epilogue& epilogue, float* y,
                         const See& see) const {
  PatchBuffer buffer;
  ForEachRun(tiles, y_, 0, [&](const Patch& patch, int64_t tile, int64_t count) {
    const float* first =
        spectra.first + tile * spectra.tile + patch.channel / kStrip * spectra.strip;
    for (int64_t i = 0; i < count; ++i) {
      const StripGrid<float> results = {buffer.strips + i * side_ * kStrip, patch.columns * kStrip,
                                        kStrip};
      transforms_.output.gather(GridAt(first + i * spectra.tile, spectra.point), results);
      see(tile + i, TileOf(patch, i), results);
    }
    patches_.write(y_, buffer.strips, patch, epilogue, y);
  });
}

}  // namespace doppio::ops
