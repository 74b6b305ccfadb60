// Maps a thread's linear index to offsets in its operands, without a GPU's slow integer division.
#pragma once

#include <bit>
#include <cstdint>

namespace doppio::ops::cuda {

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The elements in a pack: the 16 bytes that a thread loads or stores with one instruction.
template <class T>
constexpr int kPackSize = 16 / sizeof(T);

// Divides by multiplying and shifting (Granlund and Montgomery, 1994), for numbers below 2^31.
class Divider {
 public:
  struct Result {
    int64_t quotient;
    int64_t remainder;
  };

  Divider() = default;
  // A divisor of 0 is treated as 1: it comes from an empty tensor, where nothing is divided.
  constexpr explicit Divider(int64_t divisor) : divisor_(divisor > 0 ? divisor : 1) {
    const auto capped = static_cast<uint64_t>(divisor_ < kLimit ? divisor_ : kLimit);
    shift_ = std::bit_width(capped - 1);
    factor_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - capped) << 32) / capped + 1);
  }

  constexpr int64_t divisor() const { return divisor_; }

  // Requires number >= 0.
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

// Maps a row-major index over some axes to offsets in operands A and B, each with its own strides.
class Indexer {
 public:
  struct Axis {
    Divider size;
    int64_t stride_a = 0;
    int64_t stride_b = 0;
  };

  struct Offsets {
    int64_t a;
    int64_t b;
    int64_t column;  // Along the innermost axis.
  };

  constexpr void AddOuterAxis(int64_t size, int64_t stride_a, int64_t stride_b) {
    axes_[rank_++] = {Divider(size), stride_a, stride_b};
  }

  // Has size 1 if there are no axes.
  constexpr const Axis& innermost() const { return axes_[0]; }

  constexpr Offsets At(int64_t position) const {
    Offsets offsets = {0, 0, position};
    int axis = 0;
    for (; axis + 1 < rank_; ++axis) {
      const Divider::Result split = axes_[axis].size.Divide(position);
      if (axis == 0) offsets.column = split.remainder;
      offsets.a += split.remainder * axes_[axis].stride_a;
      offsets.b += split.remainder * axes_[axis].stride_b;
      position = split.quotient;
    }
    offsets.a += position * axes_[axis].stride_a;
    offsets.b += position * axes_[axis].stride_b;
    return offsets;
  }

 private:
  static constexpr int kMaxRank = 16;

  int rank_ = 0;
  Axis axes_[kMaxRank] = {};
};

}  // namespace doppio::ops::cuda
