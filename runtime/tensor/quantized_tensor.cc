#include "doppio/runtime/tensor/quantized_tensor.h"

#include <cmath>
#include <limits>

namespace doppio::internal {

Quantization CheckedQuantization(DType dtype, double scale, double zero_point) {
  using Floats = std::numeric_limits<float>;
  Require(scale >= Floats::min() && scale <= Floats::max(),
          "the scale is {}, but must be above 0 and in the normal range of float32", scale);
  kIntegerTypes.Visit(IntegerType(dtype), [&]<class T>(T) {
    constexpr int32_t kMin = std::numeric_limits<T>::min();
    constexpr int32_t kMax = std::numeric_limits<T>::max();
    Require(zero_point >= kMin && zero_point <= kMax && zero_point == std::trunc(zero_point),
            "the zero point is {}, but must be a whole number from {} to {}", zero_point, kMin,
            kMax);
  });
  return {static_cast<float>(scale), static_cast<int32_t>(zero_point)};
}

TensorSpec QuantizedSpec(const TensorSpec& integers, double scale, double zero_point) {
  Require(integers.dtype == DType::kUInt8 || integers.dtype == DType::kInt32,
          "a quantised tensor holds uint8 or int32, not {}", integers.dtype);
  const DType dtype = integers.dtype == DType::kUInt8 ? DType::kQUInt8 : DType::kQInt32;
  return {dtype, integers.shape, CheckedQuantization(dtype, scale, zero_point)};
}

Tensor RealValues(const Tensor& quantized) {
  const Quantization q = quantized.spec().quantization;
  const Tensor integers = BorrowedIntegers(quantized);
  Tensor reals(DType::kFloat32, integers.shape());
  kIntegerTypes.Visit(integers.dtype(), [&]<class T>(T) {
    std::ranges::transform(integers.values<T>(), reals.values<float>().begin(), [q](int64_t value) {
      return q.scale * static_cast<float>(value - q.zero_point);
    });
  });
  return reals;
}

}  // namespace doppio::internal
