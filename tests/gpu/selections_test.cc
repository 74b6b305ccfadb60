// Casts, comparisons and selections at their edges, where a GPU must give exactly what plain code
// does. On the CPU they test its kernels.
#include <cmath>
#include <numeric>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// Along the middle axis, from the best down.
Index RankedPositions(const Array& x, int64_t outer, int64_t inner, double sign, bool nan_first) {
  Index order(x.shape[1]);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) {
    const double value = x.values[(outer * x.shape[1] + i) * x.shape[2] + inner];
    return std::isnan(value) ? std::pair(nan_first ? 1 : -1, 0.0) : std::pair(0, sign * value);
  });
  return order;
}

// With many ties, and among floats both zeros, both infinities and NaNs.
Array TiedValues(const Shape& shape, DType dtype, Random& random) {
  Array x = random.Below(shape[1] / 2 + 2, shape, dtype);
  constexpr std::array kOdd = {-0.0, 0.0, HUGE_VAL, -HUGE_VAL, double{NAN}, -double{NAN}};
  for (double& value : x.values) {
    value -= static_cast<int>(shape[1] / 4);
    if (IsFloat(dtype) && random.Between(0, shape[1]) < 6) value = kOdd[random.Between(0, 5)];
  }
  return x;
}

TEST(Selections, TopKOfShortRowsLongRowsAndWholeRows) {
  Random random;
  const std::vector<std::pair<Shape, int64_t>> cases = {
      {{300, 5, 1}, 2},     {{37, 64, 3}, 8},   {{70, 1, 1}, 1},     {{2, 1024, 1}, 700},
      {{3, 1025, 1}, 3},    {{1, 5001, 2}, 50}, {{2, 3100, 1}, 512}, {{2, 2900, 1}, 513},
      {{1, 4500, 1}, 4500}, {{3, 6, 2}, 2000}};
  constexpr std::array kTypes = {DType::kFloat32, DType::kInt32, DType::kFloat64, DType::kInt64};
  for (size_t turn = 0; const auto& [shape, k] : cases) {
    for (const bool largest : {true, false}) {
      const Array x = TiedValues(shape, kTypes[turn++ / 3 % 4], random);
      Array values(shape.With(1, k), x.dtype);
      Array positions(values.shape, std::vector(values.values.size(), -1.0), DType::kInt64);
      ForEachIndex(shape.With(1, 1), [&, k = k](const Index& i) {
        const Index order = RankedPositions(x, i[0], i[2], largest ? 1 : -1, largest);
        for (int64_t rank = 0; rank < std::min(k, std::ssize(order)); ++rank) {
          positions[{i[0], rank, i[2]}] = static_cast<double>(order[rank]);
          values[{i[0], rank, i[2]}] = x[{i[0], order[rank], i[2]}];
        }
      });
      const std::string op = fmt::format("TopK k={} axis=1 largest={:d}", k, largest);
      SCOPED_TRACE(fmt::format("{} {}", op, shape));
      const std::vector<Tensor> results = Results(op, {x.ToTensor()}, 2);
      ExpectNear(results[0], values, 0);
      ExpectNear(results[1], positions, 0);
    }
  }
  const Tensor ends = Tensor::Of<int64_t>({3}, {INT64_MIN, INT64_MAX, INT64_MIN});
  EXPECT_EQ(Results("TopK k=3", {ends}, 2)[1], Tensor::Of<int64_t>({3}, {1, 0, 2}));
  EXPECT_EQ(Results("TopK k=3 largest=0", {ends}, 2)[1], Tensor::Of<int64_t>({3}, {0, 2, 1}));
  ExpectNoFallback();
}

TEST(Selections, ArgMaxAndArgMinOfLongRows) {
  Random random;
  for (const Shape& shape : {Shape{9, 33, 1}, Shape{2, 2100, 2}}) {
    for (const DType dtype : {DType::kFloat32, DType::kInt32}) {
      const Array x = TiedValues(shape, dtype, random);
      const int64_t end = shape[1] - 1;
      const Array reversed = Tabulate(shape, [&](const Index& i) {
        return x[{i[0], end - i[1], i[2]}];
      });
      for (const double sign : {1, -1}) {
        for (const bool last : {false, true}) {
          const auto best = [&](const Index& i) {
            const int64_t first = RankedPositions(last ? reversed : x, i[0], i[2], sign, true)[0];
            return static_cast<double>(last ? end - first : first);
          };
          const std::string op =
              fmt::format("Arg{} axis=1 select_last_index={:d}", sign > 0 ? "Max" : "Min", last);
          SCOPED_TRACE(fmt::format("{} {}", op, shape));
          ExpectNear(Results(op, {x.ToTensor()})[0],
                     Tabulate(shape.With(1, 1), best, DType::kInt64));
        }
      }
    }
  }
}

TEST(Selections, OnlyNotEqualHoldsOfANaN) {
  const Tensor a = Tensor::Of<double>({4, 1}, {NAN, -0.0, 1, -HUGE_VAL});
  const Tensor b = Tensor::Of<double>({2}, {NAN, 0});
  for (const auto& [op, expected] : std::map<std::string, std::string>{{"EQ", "00010000"},
                                                                       {"NE", "11101111"},
                                                                       {"LT", "00000001"},
                                                                       {"LE", "00010001"},
                                                                       {"GT", "00000100"},
                                                                       {"GE", "00010100"}}) {
    const Tensor c = Results(op, {a, b})[0];
    std::string digits;
    for (const bool holds : c.values<bool>()) digits += holds ? '1' : '0';
    EXPECT_EQ(digits, expected) << op;
  }
  ExpectNoFallback();
}

TEST(Selections, WhereOfEachSizeWithRowsThatEndWithinAPack) {
  Random random;
  const Shape y = {3, 5, 21};
  for (const DType dtype : {DType::kUInt8, DType::kFloat16, DType::kInt32, DType::kFloat64}) {
    for (const Shape& flags : {y, Shape{21}, Shape{3, 1, 1}, Shape{5, 1}, Shape{}}) {
      CheckForward({"Where broadcast=1",
                    {random.Below(2, flags, DType::kBool), random.Below(99, {3, 1, 21}, dtype),
                     random.Below(99, {5, 1}, dtype)},
                    Giving([&](const Arrays& in) {
                      return Tabulate(
                          y, [&](const Index& i) { return in[in[0][i] != 0 ? 1 : 2][i]; }, dtype);
                    })});
    }
  }
}

// The reference is the CPU's kernel, which combinations_test.cc holds to plain numbers.
TEST(Selections, EveryCastOfExtremesGivesWhatTheCpuDoes) {
  if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
  using enum DType;
  const std::vector<double> floats = {NAN,      HUGE_VAL,        -HUGE_VAL, -0.0,       0.4,
                                      -1.9,     127.9,           -128.9,    255.5,      256,
                                      32767.5,  65519,           65520,     0x1p31 - 1, 0x1p31,
                                      0x1p63,   -0x1p63,         1e300,     1e-320,     0x1.8p-24,
                                      0x1.01p0, 0x1.002000001p0, 1e-40};
  // The first would round down if it went through float64 on its way to float32.
  const std::vector<int64_t> integers = {(1LL << 60) + (1LL << 36) + 1,
                                         INT64_MAX,
                                         INT64_MIN,
                                         -1,
                                         1LL << 32,
                                         65520,
                                         2049,
                                         -129,
                                         256,
                                         0,
                                         1};
  const std::vector types = {kFloat32, kFloat64, kFloat16, kBFloat16, kInt8, kInt16,
                             kInt32,   kInt64,   kUInt8,   kUInt16,   kBool};
  Workspace workspace;
  const auto cast = [&](const Tensor& x, DType to, bool on_gpu) {
    OperatorDef op = Op(fmt::format("Cast X -> Y to={}", static_cast<int>(to)));
    if (!on_gpu) op.clear_device_option();
    workspace.FeedBlob("X", x);
    workspace.RunOperatorOnce(op);
    return workspace.FetchBlob("Y");
  };
  for (const DType from : types) {
    const bool whole =
        from != kFloat32 && from != kFloat64 && from != kFloat16 && from != kBFloat16;
    const Tensor x = cast(whole ? Tensor::Of({std::ssize(integers)}, integers)
                                : Tensor::Of({std::ssize(floats)}, floats),
                          from, false);
    for (const DType to : types) {
      SCOPED_TRACE(fmt::format("{} to {}", from, to));
      const Tensor expected = cast(x, to, false);
      if (IsFloat(to)) {  // The bits of a NaN may differ.
        ExpectNear(cast(x, to, true), Array(expected), 0);
      } else {
        EXPECT_EQ(cast(x, to, true), expected);
      }
    }
  }
  const Tensor clipped = Results("FloatToHalf clip=1", {Floats({3}, {INFINITY, -1e9, NAN})})[0];
  ExpectNear(clipped, Array({3}, {65504, -65504, NAN}, kFloat16), 0);
  ExpectNoFallback();
}

TEST(Selections, TheStylizersPixels) {
  Random random;
  for (const Shape& planes : {Shape{2, 3, 5, 7}, Shape{0, 3, 2, 2}}) {
    const Shape pixels = {planes[0], planes[2], planes[3], 4};
    const Array mean({3}, {100, 110.5, 120});
    const auto unpacked = Giving([&](const Arrays& in) {
      return Tabulate(planes, [&](const Index& i) {
        const int64_t phase = (3 * (i[2] * planes[3] + i[3]) + i[1]) % 11;
        return in[0][{i[0], i[2], i[3], i[1]}] - mean.values[i[1]] + in[2].values[phase];
      });
    });
    const Arrays inputs = {random.Below(256, pixels, DType::kUInt8), mean, random.Values({11})};
    CheckForward({"StylizerPreprocess", inputs, unpacked});

    Workspace workspace;
    workspace.FeedBlob("X", inputs[0].ToTensor());
    workspace.FeedBlob("mean", mean.ToTensor(), TestDevice());
    workspace.FeedBlob("__CAFFE2_STYLIZER_NOISE__", inputs[2].ToTensor());
    workspace.RunNetOnce(
        Net({"PackedInt8BGRANHWCToNCHWCStylizerPreprocess X,mean -> Y noise_size=11"}));
    EXPECT_EQ(workspace.DeviceOf("Y"), TestDevice());
    ExpectNear(workspace.FetchBlob("Y"), unpacked(inputs)[0]);

    Array x = random.Below(500, planes, DType::kFloat32);
    for (double& value : x.values) value -= 250;
    const auto packed = [&](const Index& i) {
      if (i[3] == 3) return 255.0;
      return std::floor(std::clamp(x[{i[0], i[3], i[1], i[2]}] + mean.values[i[3]], 0.0, 255.0));
    };
    CheckForward({"BRGNCHWCToPackedInt8BGRAStylizerDeprocess",
                  {x, mean},
                  Giving([&](const Arrays&) { return Tabulate(pixels, packed, DType::kUInt8); })});
  }
  const Tensor extremes = Floats({1, 3, 1, 2}, {NAN, INFINITY, -NAN, -INFINITY, -0.0, 254.9});
  ExpectNear(Results("BRGNCHWCToPackedInt8BGRAStylizerDeprocess", {extremes, Zeros({3})})[0],
             Array({1, 1, 2, 4}, {0, 0, 0, 255, 255, 0, 254, 255}, DType::kUInt8), 0);
  ExpectNoFallback();
}

}  // namespace
}  // namespace doppio::test
