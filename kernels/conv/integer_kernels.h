// The kinds of integer convolution beside the direct one. Each has filters of its own, which it
// derives from the packed panels and keeps behind them.
#pragma once

#include "doppio/kernels/conv/integer.h"

namespace doppio::ops {

int64_t IntegerDepthwiseBytes(const Convolution& conv);
void PackIntegerDepthwise(const Convolution& conv, const IntegerConfig& config, std::byte* packed);
Kernel PrepareIntegerDepthwise(const Convolution& conv, const Requantization& how,
                               const CpuDevice& cpu, const IntegerConfig& config);

// 0 if the filters are not for Winograd's algorithm.
int64_t IntegerWinogradBytes(const Convolution& conv, const IntegerConfig& config);
void PackIntegerWinograd(const Convolution& conv, const IntegerConfig& config, std::byte* packed);
// It is `direct` where the images are too small, and runs that if the weights are too large.
Kernel PrepareIntegerWinograd(const Convolution& conv, const Requantization& how, Kernel direct,
                              const CpuDevice& cpu, const IntegerConfig& config);

// The taps of the window of one pixel of Y after another.
class WindowWalk {
 public:
  WindowWalk(const std::array<Extent, 3>& extents, int64_t pixel) : extents_(extents) {
    for (size_t i = extents.size(); i-- > 0; pixel /= extents[i].out)
      position_[i] = pixel % extents[i].out;
    image_ = pixel;
  }

  void Advance() {
    for (size_t i = extents_.size(); i-- > 0; position_[i] = 0) {
      if (++position_[i] < extents_[i].out) return;
    }
    ++image_;
  }

  // The pixel of X at which the window starts, unless some of it is padding.
  std::optional<int64_t> CornerIfInside() const {
    int64_t pixel = image_;
    for (int axis = 0; axis < 3; ++axis) {
      if (Start(axis) < 0 || Start(axis) + extents_[axis].span() > extents_[axis].in)
        return std::nullopt;
      pixel = pixel * extents_[axis].in + Start(axis);
    }
    return pixel;
  }

  // Calls `visit(pixel)` with each tap's pixel of X, or with -1 if it is padding.
  template <class Visit>
  void ForEachTap(const Visit& visit) const {
    const auto& [deep, down, across] = extents_;
    for (int64_t i = 0, z = Start(0); i < deep.kernel; ++i, z += deep.dilation) {
      for (int64_t j = 0, y = Start(1); j < down.kernel; ++j, y += down.dilation) {
        const bool inside = z >= 0 && z < deep.in && y >= 0 && y < down.in;
        const int64_t row = inside ? ((image_ * deep.in + z) * down.in + y) * across.in : 0;
        for (int64_t k = 0, x = Start(2); k < across.kernel; ++k, x += across.dilation)
          visit(inside && x >= 0 && x < across.in ? row + x : -1);
      }
    }
  }

 private:
  int64_t Start(int axis) const {
    return position_[axis] * extents_[axis].stride - extents_[axis].pad_begin;
  }

  std::array<Extent, 3> extents_;
  std::array<int64_t, 3> position_ = {};
  int64_t image_ = 0;
};

}  // namespace doppio::ops
