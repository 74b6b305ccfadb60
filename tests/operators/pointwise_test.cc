#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

const std::vector<Shape> kShapes = {{}, {0, 4}, {3}, {5, 13}, {3, 20011}};

Arrays Rectified(const Arrays& in) {
  Array y = in[0];
  for (double& value : y.values) value = value < 0 ? 0 : value;
  return {y};
}

TEST(Pointwise, Relu) {
  Random random;
  for (const Shape& shape : kShapes) CheckBoth({"Relu", {random.Values(shape)}, Rectified});
  CheckForward({"Relu", {Array({3}, {std::nan(""), -HUGE_VAL, HUGE_VAL})}, Rectified});
}

TEST(Pointwise, ReluGradientIsZeroAtTheKink) {
  Random random;
  for (const Shape& shape : kShapes) {
    CheckForward({"ReluGradient",
                  {Rectified({random.Values(shape)})[0], random.Values(shape)},
                  [](const Arrays& in) {
                    Array dx = in[1];
                    for (size_t i = 0; i < dx.values.size(); ++i)
                      dx.values[i] *= in[0].values[i] > 0 ? 1 : 0;
                    return Arrays{dx};
                  }});
  }
}

TEST(Pointwise, Sum) {
  const auto reference = [](const Arrays& in) {
    Array sum(in[0].shape, in[0].dtype);
    for (const Array& x : in) ForEachIndex(x.shape, [&](const Index& i) { sum[i] += x[i]; });
    return Arrays{sum};
  };
  Random random;
  for (const Shape& shape : kShapes) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64}) {
      OperatorCase test = {"Sum", {}, reference};
      for (int64_t n = random.Between(1, 4); n > 0; --n)
        test.inputs.push_back(random.Values(shape, dtype));
      CheckForward(test);
      if (dtype == DType::kFloat32) CheckGradient(test);
    }
  }
  EXPECT_TRUE(
      Rejects("Sum A,B -> Y", {F32({2, 3}), F32({3})}, {"'A'", "'B'", "same type and shape"}));
}

TEST(Pointwise, DropoutPassesItsInputOnForInference) {
  Random random;
  for (const Shape& shape : kShapes) {
    CheckForward(
        {"Dropout is_test=1 ratio=0.3", {random.Values(shape)}, [&](const Arrays& in) {
           return Arrays{in[0], Array(shape, std::vector(shape.elements(), 1.0), DType::kBool)};
         }});
  }
  EXPECT_TRUE(Rejects("Dropout X -> Y is_test=1 ratio=1.0", {F32({2})}, {"ratio is 1"}));
}

}  // namespace
}  // namespace doppio::test
