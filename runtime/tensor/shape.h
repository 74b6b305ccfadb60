// The dimensions of a tensor.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "doppio/base/error.h"

namespace doppio {

// Always valid: no dimension is negative, and no product of dimensions overflows, even in bytes.
// Whatever would break that throws Error. It never allocates.
class Shape {
 public:
  static constexpr int kMaxRank = 16;

  struct Matrix {
    int64_t rows;
    int64_t columns;
  };

  // A scalar: rank 0, one element.
  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const int64_t> dims);

  int rank() const { return rank_; }
  int64_t elements() const { return elements_; }

  int64_t operator[](int axis) const { return dims_[axis]; }
  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return dims_.data() + rank_; }

  // Counts a negative axis from the end, and rejects one that is out of range. The methods below
  // that take an `int` expect what this returns.
  int Axis(int64_t axis) const;

  // The products of the dimensions before `axis` and from it on.
  Matrix AsMatrix(int64_t axis) const;

  Shape Before(int axis) const { return Shape(std::span(begin(), begin() + axis)); }
  Shape From(int axis) const { return Shape(std::span(begin() + axis, end())); }
  Shape With(int axis, int64_t size) const;
  Shape Append(const Shape& more) const;

  bool operator==(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (int i = 0; i < rank_; ++i) {
      if (dims_[i] != other.dims_[i]) return false;
    }
    return true;
  }

 private:
  int rank_ = 0;
  int64_t elements_ = 1;
  std::array<int64_t, kMaxRank> dims_ = {};
};

// "[2, 3]"
std::string ToString(const Shape& shape);

}  // namespace doppio

template <>
struct fmt::formatter<doppio::Shape> : doppio::internal::ToStringFormatter {};
