#include "doppio/tests/support/array.h"

#include <gtest/gtest.h>

#include <cmath>

namespace doppio::test {
namespace {

constexpr TypeList<float, double, Float16, BFloat16, int8_t, int16_t, int32_t, int64_t, uint8_t,
                   uint16_t, bool>
    kArithmetic;

}  // namespace

bool IsFloat(DType dtype) { return (kAnyFloat.kMask >> static_cast<int>(dtype) & 1) != 0; }

Array::Array(const Tensor& tensor) : shape(tensor.shape()), dtype(tensor.dtype()) {
  kArithmetic.Visit(dtype, [&]<class T>(T) {
    for (const T value : tensor.values<T>()) {
      if constexpr (internal::kIsHalf<T>) {
        values.push_back(ToFloat(value));
      } else {
        values.push_back(static_cast<double>(value));
      }
    }
  });
}

Tensor Array::ToTensor() const {
  return kArithmetic.Visit(dtype, [&]<class T>(T) {
    if constexpr (internal::kIsHalf<T>) {
      std::vector<T> halves(values.size());
      std::transform(values.begin(), values.end(), halves.begin(), RoundTo<T>);
      return Tensor::Of<T>(shape, halves);
    } else {
      return Tensor::Of<T>(shape, std::vector<T>(values.begin(), values.end()));
    }
  });
}

int64_t Array::Offset(const Index& index) const {
  const int64_t* position = index.data() + index.size() - shape.rank();
  int64_t offset = 0;
  for (const int64_t size : shape) {
    offset = offset * size + (size == 1 ? 0 : *position);
    ++position;
  }
  return offset;
}

void ForEachIndex(const Shape& shape, const std::function<void(const Index&)>& visit) {
  Index index(shape.rank());
  for (int64_t i = 0; i < shape.elements(); ++i) {
    visit(index);
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis)
      index[axis] = 0;
  }
}

Array Tabulate(const Shape& shape, const std::function<double(const Index&)>& value, DType dtype) {
  Array array(shape, dtype);
  ForEachIndex(shape, [&](const Index& i) { array[i] = value(i); });
  return array;
}

Array SumTo(const Shape& from, const Shape& to, const std::function<double(const Index&)>& term) {
  Array sums(to);
  ForEachIndex(from, [&](const Index& i) { sums[i] += term(i); });
  return sums;
}

Array Random::Below(int64_t bound, const Shape& shape, DType dtype) {
  return Tabulate(
      shape, [&](const Index&) { return Between(0, bound - 1); }, dtype);
}

Array Random::Positive(const Shape& shape) {
  Array array = Values(shape);
  for (double& value : array.values) value = std::abs(value);
  return array;
}

int64_t Random::Between(int64_t min, int64_t max) {
  return min + static_cast<int64_t>(bits_() % (max - min + 1));
}

Array Random::Values(const Shape& shape, DType dtype) {
  Array array(shape, dtype);
  for (double& value : array.values) {
    value = IsFloat(dtype) ? std::ldexp(Between(1 << 21, 1 << 24), -23)
                           : static_cast<double>(Between(1, 9));
    if (Coin()) value = -value;
  }
  return SizeOf(dtype) == 2 ? Array(array.ToTensor()) : array;
}

Array Random::Distinct(const Shape& shape) {
  Array array(shape);
  for (int64_t i = 0; i < shape.elements(); ++i) {
    array.values[i] = static_cast<double>(2 * i - shape.elements()) / 64;
    std::swap(array.values[i], array.values[Between(0, i)]);
  }
  return array;
}

void ExpectNear(const Tensor& actual, const Array& expected, double tolerance) {
  ASSERT_EQ(ToString(actual.spec()), ToString(TensorSpec(expected.dtype, expected.shape)));
  double scale = 1;
  for (const double value : expected.values) {
    if (std::isfinite(value)) scale = std::max(scale, std::abs(value));
  }
  const double bound = IsFloat(expected.dtype) ? tolerance * scale : 0;
  const Array got(actual);
  for (size_t i = 0; i < got.values.size(); ++i) {
    const double a = got.values[i];
    const double e = expected.values[i];
    if (a == e || std::abs(a - e) <= bound || (std::isnan(a) && std::isnan(e))) continue;
    FAIL() << fmt::format("element {} of {} is {}, expected {}", i, actual.spec(), a, e);
  }
}

}  // namespace doppio::test
