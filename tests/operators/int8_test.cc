// What must hold on every SIMD target. tests/python/test_int8.py has each operator's reference.
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

Tensor QuantizedBytes(const Shape& shape, const std::vector<uint8_t>& bytes, Quantization q) {
  return internal::Borrowed({DType::kQUInt8, shape, q}, bytes.data()).To({});
}

TEST(Int8Layers, RoundAndDoNotTruncate) {
  // The sums are 1, 2, 3, 5, 6, 7 and then the negative of each, in quarters of a step.
  const Tensor x = QuantizedBytes({1, 1, 1, 1}, {11}, {0.5, 10});
  const Tensor w = QuantizedBytes(
      {12, 1, 1, 1}, {101, 102, 103, 105, 106, 107, 99, 98, 97, 95, 94, 93}, {0.5, 100});
  const std::vector<uint8_t> y = {50, 50, 51, 51, 52, 52, 50, 50, 49, 49, 48, 48};
  ForEachSimdTarget([&] {
    EXPECT_TRUE(Results("Int8FC Y_scale=1.0 Y_zero_point=50", {x, w})[0] ==
                QuantizedBytes({1, 12}, y, {1, 50}));
    EXPECT_TRUE(Results("Int8Conv order=NHWC Y_scale=1.0 Y_zero_point=50", {x, w})[0] ==
                QuantizedBytes({1, 1, 1, 12}, y, {1, 50}));
  });
}

// Two such products do not fit the 16 bits in which AVX2 would add them. The biases take the exact
// sums away but for 7, so an error of 1 shows.
TEST(Int8Layers, SumsDoNotSaturate) {
  std::vector<uint8_t> weights(64, 128 + 127);
  weights.resize(128, 128 - 128);
  const std::vector<Tensor> inputs = {
      QuantizedBytes({1, 1, 1, 64}, std::vector<uint8_t>(64, 255), {}),
      QuantizedBytes({2, 1, 1, 64}, weights, {1, 128}),
      Tensor::Of<QInt32>({2}, {QInt32{7 - 2'072'640}, QInt32{7 + 2'088'960}})};
  ForEachSimdTarget([&] {
    EXPECT_TRUE(Results("Int8FC", inputs)[0] == QuantizedBytes({1, 2}, {7, 7}, {}));
    EXPECT_TRUE(Results("Int8Conv order=NHWC", inputs)[0] ==
                QuantizedBytes({1, 1, 1, 2}, {7, 7}, {}));
  });
}

TEST(Int8Layers, CheckTheQuantizationOfWhatWasFed) {
  const Tensor x = QuantizedBytes({1, 1}, {0}, {1, 256});
  EXPECT_TRUE(Throws([&] { Results("Int8FC", {x, x}); }, {"zero point is 256"}));
}

}  // namespace
}  // namespace doppio::test
