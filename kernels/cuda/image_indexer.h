// Converts between offsets and coordinates in [planes, depth, height, width, inner]; see Window.
#pragma once

#include <array>

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/kernels/layout/extent.h"

namespace doppio::ops::cuda {

class ImageIndexer {
 public:
  struct Point {
    int64_t plane;
    int64_t d;
    int64_t h;
    int64_t w;
    int64_t channel;
  };

  // `size` selects the input's sizes (&Extent::in) or the output's (&Extent::out).
  ImageIndexer(int64_t planes, const std::array<Extent, 3>& extents, int64_t Extent::*size,
               int64_t inner)
      : planes_(planes),
        depth_(extents[0].*size),
        height_(extents[1].*size),
        width_(extents[2].*size),
        inner_(inner) {}

  // No size may be 0.
  constexpr int64_t elements() const { return Offset({planes_}); }

  constexpr Point At(int64_t offset) const {
    const auto [pixel, channel] = inner_.Divide(offset);
    const auto [row, w] = width_.Divide(pixel);
    const auto [slice, h] = height_.Divide(row);
    const auto [plane, d] = depth_.Divide(slice);
    return {plane, d, h, w, channel};
  }

  constexpr int64_t Offset(const Point& p) const {
    return (((p.plane * depth_.divisor() + p.d) * height_.divisor() + p.h) * width_.divisor() +
            p.w) *
               inner_.divisor() +
           p.channel;
  }

  constexpr bool Contains(const Point& p) const {
    return p.d >= 0 && p.d < depth_.divisor() && p.h >= 0 && p.h < height_.divisor() && p.w >= 0 &&
           p.w < width_.divisor();
  }

 private:
  int64_t planes_;
  Divider depth_;
  Divider height_;
  Divider width_;
  Divider inner_;
};

}  // namespace doppio::ops::cuda
