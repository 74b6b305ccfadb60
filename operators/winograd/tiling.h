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
  // "Winograd F(4x4,3x3)"
  std::string name() const {
    return fmt::format("Winograd F({0}x{0},{1}x{1})", side_, points_ - side_ + 1);
  }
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
  const Planes& x() const { return x_; }
  const Planes& y() const { return y_; }

  // Each works on `tiles`, and the first of those is tile 0 of `spectra`.
  void ReadInput(const float* x, Interval tiles, const Spectra& spectra) const;
  void ReadOutputGradient(const float* dy, Interval tiles, const Spectra& spectra) const;
  void WriteOutput(const Spectra& spectra, Interval tiles, const Epilogue& epilogue,
                   float* y) const;

  template <class T>
  StripGrid<T> GridAt(T* first, int64_t point_stride) const {
    return {first, points_ * point_stride, point_stride};
  }

 private:
  template <class Visit>
  void ForEachRun(Interval tiles, const Planes& planes, int64_t margin, const Visit& visit) const;
  void Read(const Planes& planes, const float* data, bool is_input, Interval tiles,
            const Spectra& spectra) const;

  int64_t points_;
  int64_t side_;  // Of a tile of the output.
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

}  // namespace doppio::ops
