#include "doppio/runtime/tensor/shape.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace doppio {
namespace {

// Leaves room to multiply by the size of any element.
constexpr int64_t kMaxElements = int64_t{1} << 56;

std::string Bracketed(std::span<const int64_t> dims) {
  return fmt::format("[{}]", fmt::join(dims, ", "));
}

}  // namespace

Shape::Shape(std::span<const int64_t> dims) {
  Require(dims.size() <= kMaxRank, "a shape has {} dimensions, but the limit is {}", dims.size(),
          kMaxRank);
  int64_t nonzero_product = 1;  // A zero must not hide an overflow in a product of the others.
  for (const int64_t dim : dims) {
    if (dim < 0) Fail("shape {} has a negative dimension", Bracketed(dims));
    if (__builtin_mul_overflow(nonzero_product, std::max<int64_t>(dim, 1), &nonzero_product) ||
        nonzero_product > kMaxElements) {
      Fail("shape {} has too many elements", Bracketed(dims));
    }
    elements_ *= dim;
    dims_[rank_++] = dim;
  }
}

int Shape::Axis(int64_t axis) const {
  Require(axis >= -rank_ && axis < rank_, "axis {} is out of range for shape {}", axis, *this);
  return static_cast<int>(axis < 0 ? axis + rank_ : axis);
}

Shape::Matrix Shape::AsMatrix(int64_t axis) const {
  const int split = Axis(axis);
  return {Before(split).elements(), From(split).elements()};
}

Shape Shape::With(int axis, int64_t size) const {
  std::array<int64_t, kMaxRank> dims = dims_;
  dims[axis] = size;
  return Shape(std::span(dims.data(), rank_));
}

Shape Shape::Append(const Shape& more) const {
  std::array<int64_t, size_t{2}* kMaxRank> dims = {};
  int64_t* last = std::copy(more.begin(), more.end(), std::copy(begin(), end(), dims.data()));
  return Shape(std::span(dims.data(), last));
}

std::string ToString(const Shape& shape) { return Bracketed({shape.begin(), shape.end()}); }

}  // namespace doppio
