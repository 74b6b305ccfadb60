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
  Odometer(std::span<const WalkAxis> axes, int64_t position) {
    if (axes.empty()) return;
    inner_ = axes.back();
    outer_ = axes.first(axes.size() - 1);
    inner_digit_ = TakeDigit(inner_, position);
    for (size_t i = outer_.size(); i-- > 0;) outer_digits_[i] = TakeDigit(outer_[i], position);
  }

  // The operands' offsets.
  int64_t a() const { return a_; }
  int64_t b() const { return b_; }

  void Advance() {
    if (Increment(inner_, inner_digit_)) [[likely]]
      return;
    for (size_t i = outer_.size(); i-- > 0;) {
      if (Increment(outer_[i], outer_digits_[i])) return;
    }
  }

 private:
  int64_t TakeDigit(const WalkAxis& axis, int64_t& position) {
    if (position == 0) return 0;  // Spares the usual case its divisions.
    const int64_t digit = position % axis.size;
    position /= axis.size;
    Move(axis, digit);
    return digit;
  }

  // False when the digit wraps around.
  bool Increment(const WalkAxis& axis, int64_t& digit) {
    Move(axis, 1);
    if (++digit < axis.size) return true;
    Move(axis, -digit);
    digit = 0;
    return false;
  }

  void Move(const WalkAxis& axis, int64_t steps) {
    a_ += steps * axis.stride_a;
    b_ += steps * axis.stride_b;
  }

  int64_t a_ = 0;
  int64_t b_ = 0;
  // A copy, which can stay in registers: short rows advance after every few stores.
  WalkAxis inner_;
  int64_t inner_digit_ = 0;
  std::span<const WalkAxis> outer_;
  std::array<int64_t, Shape::kMaxRank> outer_digits_;
};

// `full` as rows. Along a row, each operand is either contiguous or one value.
struct BroadcastWalk {
  BroadcastWalk(const Shape& full, const Shape& a, const Shape& b);

  int64_t elements;
  WalkAxis row;
  std::vector<WalkAxis> outer;
};

}  // namespace doppio::ops
