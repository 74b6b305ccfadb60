// The float64 arrays that reference implementations work on.
#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio::test {

using Index = std::vector<int64_t>;

struct Array {
  // Zeros.
  explicit Array(const Shape& shape, DType dtype = DType::kFloat32)
      : shape(shape), dtype(dtype), values(shape.elements()) {}
  Array(const Shape& shape, std::vector<double> values, DType dtype = DType::kFloat32)
      : shape(shape), dtype(dtype), values(std::move(values)) {}
  explicit Array(const Tensor& tensor);

  Tensor ToTensor() const;

  // Broadcasts: `index` may have more axes, and is ignored along those of size 1.
  int64_t Offset(const Index& index) const;
  double& operator[](const Index& index) { return values[Offset(index)]; }
  double operator[](const Index& index) const { return values[Offset(index)]; }

  Shape shape;
  DType dtype;  // Of the tensor that it stands for.
  std::vector<double> values;
};

using Arrays = std::vector<Array>;

bool IsFloat(DType dtype);

// In row-major order.
void ForEachIndex(const Shape& shape, const std::function<void(const Index&)>& visit);

// The array of `value(index)`.
Array Tabulate(const Shape& shape, const std::function<double(const Index&)>& value,
               DType dtype = DType::kFloat32);

// The sums of `term(index)` over `from` that leave `to`, which broadcasts to it.
Array SumTo(const Shape& from, const Shape& to, const std::function<double(const Index&)>& term);

inline Array Reshaped(const Array& array, const Shape& shape) {
  return {shape, array.values, array.dtype};
}

// Seeded, so that every run tests the same cases.
class Random {
 public:
  int64_t Between(int64_t min, int64_t max);
  bool Coin() { return Between(0, 1) == 1; }

  // Values of either sign that `dtype` holds exactly. Floats lie 0.25 to 2 from zero, which keeps
  // them off the kinks and poles; integers 1 to 9.
  Array Values(const Shape& shape, DType dtype = DType::kFloat32);

  // Integers from 0 to below `bound`.
  Array Below(int64_t bound, const Shape& shape, DType dtype = DType::kInt32);

  // As Values, but all positive.
  Array Positive(const Shape& shape);

  // All different, so that no maximum is tied.
  Array Distinct(const Shape& shape);

 private:
  std::mt19937_64 bits_;
};

// Each element within `tolerance` times the largest magnitude expected, or times 1 if that is
// less. Integers, infinities and NaNs must match.
void ExpectNear(const Tensor& actual, const Array& expected, double tolerance = 1e-6);

}  // namespace doppio::test
