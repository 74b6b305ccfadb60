// From a thread's position to the offsets in its operands. A GPU has no instruction that divides.
#pragma once

#include <bit>
#include <cstdint>

namespace doppio::ops::cuda {

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// A thread reads and writes this many elements at once.
template <class T>
constexpr int kPackSize = 16 / sizeof(T);

// Multiplies and shifts (Granlund and Montgomery, 1994), and only divides from 2^31 on.
class Divider {
 public:
  struct Result {
    int64_t quotient;
    int64_t remainder;
  };

  Divider() = default;
  // 0 counts as 1, since there is nothing to divide then.
  constexpr explicit Divider(int64_t divisor) : divisor_(divisor > 0 ? divisor : 1) {
    const auto capped = static_cast<uint64_t>(divisor_ < kLimit ? divisor_ : kLimit);
    shift_ = std::bit_width(capped - 1);
    factor_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - capped) << 32) / capped + 1);
  }

  constexpr int64_t divisor() const { return divisor_; }

  // For a number that is not negative.
  constexpr Result Divide(int64_t number) const {
    const auto low = static_cast<uint32_t>(number);
    const int64_t quotient =
        number < kLimit ? (static_cast<uint32_t>(uint64_t{low} * factor_ >> 32) + low) >> shift_
                        : number / divisor_;
    return {quotient, number - quotient * divisor_};
  }

 private:
  static constexpr int64_t kLimit = int64_t{1} << 31;

  int64_t divisor_ = 1;
  uint32_t factor_ = 1;
  uint32_t shift_ = 0;
};

// Counts through some axes in row-major order, with a stride along each for two operands.
class Indexer {
 public:
  struct Axis {
    Divider size;
    int64_t stride_a = 0;
    int64_t stride_b = 0;
  };

  struct Place {
    int64_t a;
    int64_t b;
    int64_t column;  // Along the innermost axis.
  };

  constexpr void AddOuterAxis(int64_t size, int64_t stride_a, int64_t stride_b) {
    axes_[rank_++] = {Divider(size), stride_a, stride_b};
  }

  // Of size 1 if there are none.
  constexpr const Axis& innermost() const { return axes_[0]; }

  constexpr Place At(int64_t position) const {
    Place place = {0, 0, position};
    int axis = 0;
    for (; axis + 1 < rank_; ++axis) {
      const Divider::Result split = axes_[axis].size.Divide(position);
      if (axis == 0) place.column = split.remainder;
      place.a += split.remainder * axes_[axis].stride_a;
      place.b += split.remainder * axes_[axis].stride_b;
      position = split.quotient;
    }
    place.a += position * axes_[axis].stride_a;
    place.b += position * axes_[axis].stride_b;
    return place;
  }

 private:
  static constexpr int kMaxRank = 16;

  int rank_ = 0;
  Axis axes_[kMaxRank] = {};
};

}  // namespace doppio::ops::cuda
