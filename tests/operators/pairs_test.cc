// The element-wise operators that broadcast, besides the four of arithmetic.
#include <cmath>

#include "doppio/kernels/layout/broadcast.h"
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

OperatorCase PairCase(const std::string& op, const Array& a, const Array& b,
                      double (*value)(double, double)) {
  return {op, {a, b}, Giving([=](const Arrays& in) {
            return Tabulate(
                *ops::BroadcastShape(in[0].shape, in[1].shape),
                [&](const Index& i) { return value(in[0][i], in[1][i]); }, in[0].dtype);
          })};
}

template <class T>
Tensor PairResult(const std::string& op, const std::vector<T>& a, const std::vector<T>& b) {
  return Results(op, {Tensor::Of({std::ssize(a)}, a), Tensor::Of({std::ssize(b)}, b)})[0];
}

TEST(CombinationsOfPairs, OfEveryNumberType) {
  const std::vector<std::pair<std::string, double (*)(double, double)>> functions = {
      {"Maximum", std::fmax},
      {"Minimum", std::fmin},
      {"Remainder fmod=1", std::fmod},
      {"Remainder", [](double a, double b) { return a - std::floor(a / b) * b; }}};
  const std::vector<std::pair<Shape, Shape>> shapes = {
      {{}, {}}, {{0, 3}, {3}}, {{5, 13}, {5, 13}}, {{3, 1, 7}, {5, 1}}};
  Random random;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64}) {
    for (const auto& [op, value] : functions) {
      for (const auto& [a, b] : shapes)
        CheckForward(PairCase(op, random.Values(a, dtype), random.Values(b, dtype), value));
    }
    CheckForward(PairCase("Pow", random.Values({3, 20011}, dtype), random.Below(4, {3, 1}, dtype),
                          std::pow));
  }
}

TEST(CombinationsOfPairs, ANaNWins) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const char* op : {"Maximum", "Minimum"}) {
      CheckForward(PairCase(op, {{2}, {NAN, 1}, dtype}, {{2}, {1, NAN}, dtype},
                            [](double, double) -> double { return NAN; }));
    }
  }
  EXPECT_EQ(Results("IsNaN", {Floats({3}, {NAN, INFINITY, 0})})[0],
            Tensor::Of<uint8_t>({3}, {1, 0, 0}));
}

TEST(CombinationsOfPairs, IntegersAtTheirLimits) {
  constexpr int32_t kLeast = std::numeric_limits<int32_t>::min();
  const auto ints = [](const std::vector<int32_t>& v) { return Tensor::Of({std::ssize(v)}, v); };
  EXPECT_EQ(PairResult<int32_t>("Remainder", {kLeast, kLeast}, {-1, 3}), ints({0, 1}));
  EXPECT_EQ(PairResult<int32_t>("Pow", {2, 2, 2, 1, -1, -1, 0}, {31, 99, -1, -5, -5, kLeast, 0}),
            ints({kLeast, 0, 0, 1, -1, 1, 1}));
  EXPECT_EQ(PairResult<int32_t>("BitShift", {-3}, {1, 31, 32, -1}), ints({-6, kLeast, 0, 0}));
  EXPECT_EQ(PairResult<int32_t>("BitShift direction=RIGHT", {-8, -8, 8, 8}, {1, 32, 32, -1}),
            ints({-4, -1, 0, 0}));
  EXPECT_TRUE(Throws([] { PairResult<int64_t>("Remainder", {1}, {0}); }, {"division by zero"}));
  EXPECT_TRUE(Throws([] { PairResult<int64_t>("Pow", {0}, {-1}); }, {"division by zero"}));
  EXPECT_TRUE(Rejects("Pow X -> Y exponent=2.0", {{DType::kInt32, {2}}}, {"must be float32"}));
}

TEST(CombinationsOfPairs, Bits) {
  EXPECT_EQ(PairResult<int64_t>("BitwiseAnd", {12}, {10, -1}), Tensor::Of<int64_t>({2}, {8, 12}));
  EXPECT_EQ(PairResult<int32_t>("BitwiseOr", {12}, {10, -1}), Tensor::Of<int32_t>({2}, {14, -1}));
  EXPECT_EQ(PairResult<bool>("BitwiseXor", {true}, {true, false}),
            Tensor::Of<bool>({2}, {false, true}));
  EXPECT_EQ(Results("BitCast to=INT32", {Floats({}, {1})})[0],
            Tensor::Of<int32_t>({}, {127 << 23}));
  EXPECT_TRUE(Rejects("BitCast X -> Y to=INT64", {F32({2})}, {"cannot be read as int64"}));
  EXPECT_TRUE(Rejects("BitCast X -> Y to=BOOL", {{DType::kUInt8, {2}}}, {"as bool"}));
}

TEST(CombinationsOfPairs, PReluBroadcastsItsSlope) {
  Random random;
  for (const Shape& slope : {Shape{5}, Shape{3, 1}, Shape{2, 1, 5}}) {
    CheckBoth(PairCase("PRelu broadcast=1", random.Values({2, 3, 5}), random.Values(slope),
                       [](double x, double a) { return x > 0 ? x : a * x; }));
  }
  EXPECT_TRUE(Rejects("PRelu X,S -> Y broadcast=1", {F32({3}), F32({2, 3})}, {"broadcast"}));
}

TEST(CombinationsOfPairs, WhereBroadcastsEachInput) {
  Random random;
  const auto check = [&](const Shape& flags, const Shape& a, const Shape& b, DType dtype) {
    const Shape y = *ops::BroadcastShape(flags, *ops::BroadcastShape(a, b));
    CheckForward({"Where broadcast=1",
                  {random.Below(2, flags, DType::kBool), random.Below(99, a, dtype),
                   random.Below(99, b, dtype)},
                  Giving([=](const Arrays& in) {
                    return Tabulate(
                        y, [&](const Index& i) { return in[in[0][i] != 0 ? 1 : 2][i]; }, dtype);
                  })});
  };
  const std::vector<Shape> shapes = {{}, {19}, {3, 1}, {2, 1, 19}, {2, 3, 19}};
  for (const Shape& flags : shapes) {
    for (const Shape& a : shapes) {
      for (const Shape& b : shapes) check(flags, a, b, DType::kFloat32);
    }
  }
  for (const DType dtype : {DType::kUInt8, DType::kInt16, DType::kFloat64})
    check({101, 103}, {7, 101, 103}, {}, dtype);
  check({0, 1}, {3}, {}, DType::kFloat32);
  EXPECT_TRUE(Rejects("Where C,A,B -> Y broadcast=1", {{DType::kBool, {2}}, F32({3}), F32({})},
                      {"do not broadcast"}));
}

}  // namespace
}  // namespace doppio::test
