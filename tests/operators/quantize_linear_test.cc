#include <cmath>

#include "doppio/tests/support/windows.h"

namespace doppio::test {
namespace {

struct IntegerRange {
  DType dtype;
  double lowest;
  double highest;

  // Half of them are at the ends of the range.
  Array Draw(Random& random, const Shape& shape) const {
    const auto draw = [&](const Index&) {
      if (random.Coin()) return random.Coin() ? lowest : highest;
      return lowest + static_cast<double>(random.Between(0, std::lround(highest - lowest)));
    };
    return Tabulate(shape, draw, dtype);
  }
};

constexpr std::array<IntegerRange, 2> kByteRanges = {
    {{DType::kUInt8, 0, 255}, {DType::kInt8, -128, 127}}};

// An axis of -1 stands for one scale.
void CheckLinearQuantization(const IntegerRange& range, const Shape& shape, int axis,
                             int64_t block) {
  Random random;
  Index scales(shape.begin(), shape.end());
  if (block > 0) scales[axis] = (shape[axis] + block - 1) / block;
  if (block == 0) scales = axis < 0 ? Index() : Index{shape[axis]};
  const auto of = [&](const Arrays& in, size_t input, Index i) {
    if (input >= in.size()) return 0.0;
    if (block > 0) i[axis] /= block;
    return in[input][block > 0 || axis < 0 ? i : Index{i[axis]}];
  };
  const auto quantized = Giving([&](const Arrays& in) {
    const auto level = [&](const Index& i) {
      const float steps = std::rint(static_cast<float>(in[0][i] / of(in, 1, i)));
      return std::clamp((std::isnan(steps) ? 0 : steps) + of(in, 2, i), range.lowest,
                        range.highest);
    };
    return Tabulate(shape, level, range.dtype);
  });
  const auto dequantized = Giving([&](const Arrays& in) {
    return Tabulate(shape,
                    [&](const Index& i) { return (in[0][i] - of(in, 2, i)) * of(in, 1, i); });
  });

  const Array scale =
      Tabulate(Shape(scales), [&](const Index&) { return std::ldexp(1, -random.Between(0, 10)); });
  const Array zero_point = range.Draw(random, scale.shape);
  Array x = Tabulate(
      shape, [&](const Index&) { return static_cast<double>(random.Between(-300, 300)) / 4; });
  if (x.values.size() > 2) std::ranges::copy(std::array{std::nan(""), HUGE_VAL}, x.values.begin());
  const Array q = range.Draw(random, shape);
  const std::string args = fmt::format(" axis={} block_size={}", axis, block);
  CheckForward({"QuantizeLinear" + args, {x, scale, zero_point}, quantized});
  CheckForward({fmt::format("QuantizeLinear{} dtype={}", args, static_cast<int>(range.dtype)),
                {x, scale},
                quantized});
  CheckForward({"DequantizeLinear" + args, {q, scale, zero_point}, dequantized});
  CheckForward({"DequantizeLinear" + args, {q, scale}, dequantized});
}

TEST(QuantizeLinear, TakesScalesForATensorAnAxisOrBlocks) {
  for (const IntegerRange& range : {kByteRanges[0],
                                    kByteRanges[1],
                                    {DType::kUInt16, 0, 65535},
                                    {DType::kInt16, -32768, 32767}}) {
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{3, 7, 19}}) {
      CheckLinearQuantization(range, shape, -1, 0);
      for (int axis = 0; axis < shape.rank(); ++axis) {
        for (const int64_t block : {0, 2, 17}) CheckLinearQuantization(range, shape, axis, block);
      }
    }
  }
  CheckLinearQuantization(kByteRanges[1], {37, 901}, 0, 0);
  CheckLinearQuantization(kByteRanges[0], {37, 901}, 1, 50);
}

TEST(QuantizeLinear, RejectsScalesThatDoNotFit) {
  const TensorSpec x = F32({2, 6});
  EXPECT_TRUE(Rejects("QuantizeLinear X,s -> Y", {x, F32({2})}, {"'s'", "6 for axis 1"}));
  EXPECT_TRUE(Rejects("QuantizeLinear X,s -> Y block_size=4", {x, F32({2, 1})}, {"[2, 2]"}));
  EXPECT_TRUE(Rejects("QuantizeLinear X,s -> Y dtype=2", {x, F32({})}, {"int32"}));
  EXPECT_TRUE(Rejects("QuantizeLinear X,s,z -> Y", {x, F32({6}), {DType::kInt8, {}}}, {"'z'"}));
  EXPECT_TRUE(Rejects("DequantizeLinear X,s,z -> Y",
                      {{DType::kInt32, {4}}, F32({}), {DType::kInt8, {}}}, {"'z'", "int32"}));
}

// Both have at least two axes, and the zero points broadcast to them.
Array PlainIntegerProduct(const Arrays& in, const Shape& result) {
  const int last = result.rank() - 1;
  const auto sum = [&](const Index& i) {
    double total = 0;
    Index a = i;
    Index b = i;
    for (int64_t k = 0; k < in[0].shape[in[0].shape.rank() - 1]; ++k) {
      a[last] = b[last - 1] = k;
      total +=
          (in[0][a] - (in.size() > 2 ? in[2][a] : 0)) * (in[1][b] - (in.size() > 3 ? in[3][b] : 0));
    }
    return total;
  };
  return Tabulate(result, sum, DType::kInt32);
}

TEST(MatMulInteger, IsExactForAllSignsAndZeroPoints) {
  Random random;
  // The result, A, B, and the zero points that there are.
  const std::vector<std::vector<Shape>> cases = {
      {{5, 19}, {5, 67}, {67, 19}},
      {{5, 19}, {5, 67}, {67, 19}, {}},
      {{2, 3, 17}, {2, 3, 9}, {9, 17}, {2, 3, 1}, {17}},
      {{2, 3, 4, 5}, {2, 1, 4, 33}, {3, 33, 5}, {2, 1, 4, 1}, {3, 1, 5}},
      {{3, 4, 5}, {4, 2}, {3, 2, 5}, {1}, {}},
      {{3, 700, 20}, {3, 700, 4}, {3, 4, 20}, {3, 700, 1}, {20}},
      {{2, 3}, {2, 0}, {0, 3}, {}, {}},
      {{0, 3}, {0, 2}, {2, 3}}};
  for (const IntegerRange& a : kByteRanges) {
    for (const IntegerRange& b : kByteRanges) {
      for (const std::vector<Shape>& shapes : cases) {
        Arrays inputs;
        for (size_t i = 1; i < shapes.size(); ++i)
          inputs.push_back((i % 2 == 1 ? a : b).Draw(random, shapes[i]));
        CheckForward({"MatMulInteger", inputs, Giving([&](const Arrays& in) {
                        return PlainIntegerProduct(in, shapes[0]);
                      })});
      }
    }
  }
  const TensorSpec bytes = {DType::kUInt8, {3, 3}};
  EXPECT_TRUE(
      Rejects("MatMulInteger A,B,z -> Y", {bytes, bytes, {DType::kUInt8, {1, 3}}}, {"'z'", "row"}));
  EXPECT_TRUE(Rejects("MatMulInteger A,B -> Y", {bytes, {DType::kInt8, {2}}}, {"inner sizes"}));
}

Array PlainIntegerConv(const Arrays& in, const Windows& w, int64_t groups, int64_t channels) {
  const int64_t batch = in[0].shape[0];
  const int64_t filters = in[1].shape[0];
  Array y(w.ImageShape(batch, filters, w.Out()), DType::kInt32);
  const int64_t area = Shape(w.in).elements();
  const int64_t taps = Shape(w.kernel).elements();
  const int64_t out = Shape(w.Out()).elements();
  for (const Windows::Tap& tap : w.Taps()) {
    ForEachIndex({batch, filters, channels}, [&](const Index& i) {
      const int64_t channel = i[1] / (filters / groups) * channels + i[2];
      const double x = in[0].values[w.At(groups * channels, area, i[0], channel, tap.in)];
      const double weight = in[1].values[w.At(channels, taps, i[1], i[2], tap.kernel)];
      y.values[w.At(filters, out, i[0], i[1], tap.out)] +=
          (x - (in.size() > 2 ? in[2].values[0] : 0)) *
          (weight - (in.size() > 3 ? in[3][{i[1]}] : 0));
    });
  }
  return y;
}

TEST(ConvInteger, IsExactForAllSignsAndZeroPoints) {
  Random random;
  for (int i = 0; i < 40; ++i) {
    const Windows w = Windows::Draw(random, 4, 2);
    const int64_t groups = random.Between(1, 3);
    const int64_t channels = random.Between(1, 3);
    const int64_t filters = groups * random.Between(1, 3);
    const IntegerRange& of_x = kByteRanges[i % 2];
    const IntegerRange& of_w = kByteRanges[i / 2 % 2];
    Arrays inputs = {of_x.Draw(random, w.ImageShape(i % 3, groups * channels, w.in)),
                     of_w.Draw(random, w.ImageShape(filters, channels, w.kernel))};
    if (i % 5 > 0) inputs.push_back(of_x.Draw(random, {}));
    if (i % 5 > 1) inputs.push_back(of_w.Draw(random, {random.Coin() ? filters : 1}));
    CheckForward(
        {fmt::format("ConvInteger group={}{}", groups, w.Args()), inputs,
         Giving([&](const Arrays& in) { return PlainIntegerConv(in, w, groups, channels); })});
  }
}

}  // namespace
}  // namespace doppio::test
