// Visiting the elements of a shape, and with them those of two operands that broadcast to it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "doppio/runtime/tensor/shape.h"

namespace doppio::ops {

struct WalkAxis {
  int64_t size = 1;
  // In elements; 0 where the operand is broadcast.
  int64_t stride_a = 1;
  int64_t stride_b = 1;
};

// The axes of `full`, outermost first, for operands `a` and `b` that broadcast to it by NumPy's
// rule. Axes of size 1 are dropped, and neighbours that both operands treat alike are merged, so
// that a few loop shapes cover every pattern.
std::vector<WalkAxis> MergedAxes(const Shape& full, const Shape& a, const Shape& b);

// Counts through the positions of some axes in row-major order, and wraps around after the last.
class Odometer {
 public:
  Odometer(std::span<const WalkAxis> axes, int64_t position) : axes_(axes) {
    for (size_t i = axes.size(); i-- > 0;) {
      digits_[i] = 0;
      if (position == 0) continue;  // Spares the usual case its divisions.
      digits_[i] = position % axes[i].size;
      position /= axes[i].size;
      Move(axes[i], digits_[i]);
    }
  }

  // The operands' offsets.
  int64_t a() const { return a_; }
  int64_t b() const { return b_; }

  void Advance() {
    for (size_t i = axes_.size(); i-- > 0;) {
      Move(axes_[i], 1);
      if (++digits_[i] < axes_[i].size) return;
      Move(axes_[i], -digits_[i]);
      digits_[i] = 0;
    }
  }

 private:
  void Move(const WalkAxis& axis, int64_t steps) {
    a_ += steps * axis.stride_a;
    b_ += steps * axis.stride_b;
  }

  std::span<const WalkAxis> axes_;
  int64_t a_ = 0;
  int64_t b_ = 0;
  std::array<int64_t, Shape::kMaxRank> digits_;
};

// `full` as rows. Along a row, each operand is either contiguous or one value.
struct BroadcastWalk {
  BroadcastWalk(const Shape& full, const Shape& a, const Shape& b);

  int64_t elements;
  WalkAxis row;
  std::vector<WalkAxis> outer;
};

}  // namespace doppio::ops
