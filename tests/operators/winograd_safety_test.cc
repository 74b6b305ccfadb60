// Winograd's algorithm on the values that it is bad at, in all three passes and with every tile.
#include <cmath>

#include "doppio/tests/support/forced_winograd.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

Array Magnitudes(Array array) {
  for (double& value : array.values) value = std::abs(value);
  return array;
}

// What a direct kernel gives: the same infinities and NaNs, and otherwise an error that is small
// beside the result's own terms. So zeros are exact, and a sum of positive terms is positive.
void ExpectAsSafeAsDirect(const Tensor& actual, const Array& expected, const Array& magnitudes) {
  for (size_t i = 0; i < expected.values.size(); ++i) {
    const float got = actual.values<float>()[i];
    if (std::isnan(expected.values[i])) {
      ASSERT_TRUE(std::isnan(got)) << got << " at " << i;
    } else if (std::isinf(expected.values[i])) {
      ASSERT_EQ(got, expected.values[i]) << "at " << i;
    } else {
      ASSERT_NEAR(got, expected.values[i], 0.05 * magnitudes.values[i]) << "at " << i;
    }
  }
}

// Makes values for an image of the layer's order.
using Pattern = std::function<Array(const Layer&, const Shape&, Random&)>;

Array Scaled(const Layer& layer, const Shape& shape, Random& random,
             const std::function<double(int64_t row, int64_t column)>& factor) {
  Array image = random.Positive(shape);
  const int first = layer.windows.channels_last ? 1 : 2;
  ForEachIndex(shape, [&](const Index& i) {
    image[i] = static_cast<float>(image[i] * factor(i[first], i[first + 1]));
  });
  return image;
}

Pattern OnePixel(double value, double background) {
  return [=](const Layer& layer, const Shape& shape, Random& random) {
    const Index at = {random.Between(0, 6), random.Between(0, 6)};
    return Scaled(layer, shape, random, [&](int64_t row, int64_t column) {
      return Index{row, column} == at ? value : background;
    });
  };
}

// A share of the elements are `value`.
Pattern Sprinkled(double value, int64_t one_in) {
  return [=](const Layer&, const Shape& shape, Random& random) {
    Array array = random.Positive(shape);
    for (double& element : array.values) {
      if ((random.Between(1, one_in) == 1) != (value == 0)) element = value;
    }
    return array;
  };
}

Array Ordinary(const Layer&, const Shape& shape, Random& random) { return random.Values(shape); }
Array AllPositive(const Layer&, const Shape& shape, Random& random) {
  return random.Positive(shape);
}

void CheckSafety(const Pattern& image, const Pattern& filters, const Pattern& gradient) {
  Random random;
  int round = 0;
  for (const auto& [kernel, stride, points] : WinogradTiles()) {
    for (const bool last : {false, true}) {
      // There are many strided tiles, so they take the two orders in turn.
      if (stride > 1 && last == ((kernel + points / 2) % 2 == 0)) continue;
      Windows windows = {last, {13, 16}, {kernel, kernel}, {stride, stride}};
      if (++round % 3 == 0 && kernel <= 5) windows.dilation = {1, stride + 1};
      if (round % 5 == 0) {  // The stride divides the dilation.
        windows.stride[0] *= 2;
        windows.dilation[0] = 2;
      }
      windows.pad_begin = {random.Between(0, kernel), random.Between(0, kernel)};
      windows.pad_end = {random.Between(0, kernel), 1};
      const Layer layer = {windows, 1, 1 + round % 2, 1 + round % 4 * 6, 18 - round % 4 * 5};
      SCOPED_TRACE(fmt::format("{} points={}", layer.Args(), points));
      const Arrays in = {image(layer, layer.X(), random), filters(layer, layer.W(), random),
                         gradient(layer, layer.Y(), random)};
      const Arrays sizes = {Magnitudes(in[0]), Magnitudes(in[1]), Magnitudes(in[2])};
      const Array y = layer.Forward({in[0], in[1]})[0];
      const Array y_sizes = layer.Forward({sizes[0], sizes[1]})[0];
      const Arrays gradients = layer.Backward(in);
      const Arrays gradient_sizes = layer.Backward(sizes);
      ForEachSimdTarget([&, points = points] {
        const std::vector<Tensor> tensors = {in[0].ToTensor(), in[1].ToTensor(), in[2].ToTensor()};
        ExpectAsSafeAsDirect(
            Results(ForcedWinograd<false>::Line(layer, points), {tensors[0], tensors[1]})[0], y,
            y_sizes);
        const std::vector<Tensor> back =
            Results(ForcedWinograd<true>::Line(layer, points), tensors, 2);
        ExpectAsSafeAsDirect(back[0], gradients[0], gradient_sizes[0]);
        ExpectAsSafeAsDirect(back[1], gradients[2], gradient_sizes[2]);
      });
    }
  }
}

TEST(WinogradSafety, ANanOrAnInfinityStaysInItsWindows) {
  for (const double value : {std::nan(""), kInf, -kInf}) {
    CheckSafety(OnePixel(value, 1), AllPositive, AllPositive);
    CheckSafety(Sprinkled(value, 2000), Ordinary, Ordinary);
  }
}

TEST(WinogradSafety, HugeValuesDoNotOverflowInTheTransforms) {
  CheckSafety(OnePixel(1e35, 1e35), Ordinary, OnePixel(1e-3, 1e-3));
  CheckSafety(OnePixel(1e-3, 1e-3), OnePixel(2e37, 2e37), OnePixel(1e-3, 1e-3));
}

TEST(WinogradSafety, ABrightPixelLeavesDarkOnesAlone) {
  for (const double background : {0.0, 1.0}) {
    CheckSafety(OnePixel(1e6, background), Ordinary, OnePixel(1e6, background));
    CheckSafety(OnePixel(1e6, background), AllPositive, OnePixel(1e6, background));
  }
}

TEST(WinogradSafety, MasksGiveExactZeros) {
  const auto half = [](bool left) -> Pattern {
    return [=](const Layer& layer, const Shape& shape, Random& random) {
      return Scaled(layer, shape, random, [=](int64_t, int64_t column) {
        return (left ? column < 4 : column >= 7) ? 1 : 0;
      });
    };
  };
  CheckSafety(half(true), Ordinary, half(false));
}

TEST(WinogradSafety, SparseChannelsAndFiltersGiveExactZeros) {
  CheckSafety(Sprinkled(0, 10), Sprinkled(0, 10), Sprinkled(0, 30));
}

TEST(WinogradSafety, AChannelThatIsHardlyReadHidesNoBrightPixel) {
  Random random;
  for (const auto& [kernel, stride] : {std::pair(3, 1), {5, 2}}) {
    const Layer layer = {{false, {20, 20}, {kernel, kernel}, {stride, stride}}, 1, 1, 19, 18};
    const Array x = Tabulate(layer.X(), [](const Index& i) {
      return i[1] == 17 ? 100 : i[2] == 8 && i[3] == 9 ? 1000 : 0;
    });
    for (const int64_t filters_that_ignore_it : {1, 18}) {
      Array w = random.Values(layer.W());
      ForEachIndex(w.shape, [&](const Index& i) {
        if (i[1] == 17 && i[0] < filters_that_ignore_it) w[i] = std::abs(w[i]) * 0x1p-24;
      });
      ForEachSimdTarget([&] {
        ExpectAsSafeAsDirect(
            Results(ForcedWinograd<false>::Line(layer, 8), {x.ToTensor(), w.ToTensor()})[0],
            layer.Forward({x, w})[0], layer.Forward({x, Magnitudes(w)})[0]);
      });
    }
  }
}

// Only some of the taps reach a pixel of dX, so a filter can be ordinary while one phase is not.
TEST(WinogradSafety, APhaseWithWeightsOfOneSignGivesThatSign) {
  const Layer layer = {{false, {23, 23}, {5, 5}, {2, 2}}, 1, 1, 3, 2};
  Random random;
  Arrays in = {random.Values(layer.X()), random.Values(layer.W()), random.Positive(layer.Y())};
  // In the odd phase, only the first filter's first tap counts.
  ForEachIndex(layer.W(), [&](const Index& i) {
    if (i[2] % 2 == 1 && i[3] % 2 == 1) in[1][i] = i[0] == 0 && i[2] + i[3] == 2 ? 1 : 0x1p-30;
  });
  ForEachIndex(layer.Y(), [&](const Index& i) { in[2][i] *= i[1] != 0 || (i[2] + i[3]) % 3 == 0; });
  ForEachSimdTarget([&] {
    ExpectAsSafeAsDirect(Results(ForcedWinograd<true>::Line(layer, 8),
                                 {in[0].ToTensor(), in[1].ToTensor(), in[2].ToTensor()}, 2)[1],
                         layer.Backward(in)[2],
                         layer.Backward({in[0], Magnitudes(in[1]), in[2]})[2]);
  });
}

TEST(WinogradSafety, AnInfiniteWeightStaysInfinite) {
  Random random;
  for (const int64_t stride : {1, 2}) {
    const Layer layer = {{false, {14, 14}, {3, 3}, {stride, stride}}, 1, 1, 16, 32};
    Arrays in = {random.Positive(layer.X()), random.Values(layer.W())};
    in[1].values[5] = kInf;
    CheckForward({ForcedWinograd<false>::Line(layer, 8), in,
                  [&](const Arrays& given) { return layer.Forward(given); }, 4e-5});
  }
}

// A single tap of a wide layer is in doubt, so it is repaired by itself.
TEST(WinogradSafety, OneElementOfAFilterGradientIsExactlyZero) {
  Random random;
  for (const auto& [last, stride] : {std::pair(false, 1), {true, 1}, {false, 2}, {true, 2}}) {
    const Layer layer = {{last, {9, 11}, {3, 3}, {stride, stride}, {1, 1}, {1, 1}}, 2, 2, 19, 35};
    Arrays in = {random.Values(layer.X()), random.Values(layer.W()), random.Values(layer.Y())};
    const int channel = last ? 3 : 1;
    const int row = last ? 1 : 2;
    ForEachIndex(layer.X(), [&, at = 3 * stride - 1](const Index& i) {
      in[0][i] *= i[channel] != 37 || i[row] == at - 1 || i[row] == at;
    });
    ForEachIndex(layer.Y(), [&](const Index& i) { in[2][i] *= i[channel] != 69 || i[row] == 3; });
    const Array expected = layer.Backward(in)[0];
    ASSERT_EQ(std::ranges::count(expected.values, 0), 6);
    ExpectAsSafeAsDirect(Results(ForcedWinograd<true>::Line(layer, 8),
                                 {in[0].ToTensor(), in[1].ToTensor(), in[2].ToTensor()}, 2)[0],
                         expected,
                         layer.Backward({Magnitudes(in[0]), in[1], Magnitudes(in[2])})[0]);
  }
}

TEST(WinogradSafety, APredictorRepairsResultsBeforeItsEpilogue) {
  for (const auto& [kernel, stride] : {std::pair(3, 1), {7, 2}}) {
    const Layer layer = {
        {false, {30, 30 * stride}, {kernel, kernel}, {stride, stride}, {1, 1}, {1, 1}},
        stride,
        1,
        32,
        32};
    const std::string args = fmt::format("pad=1 stride={}", stride);
    Predictor predictor(
        Net({fmt::format("ConstantFill -> w shape=[32,32,{0},{0}] value=0.5", kernel)}),
        Net({"Conv x,w -> a " + args, "Conv x,w -> b " + args, "Sum a,b -> y", "Relu y -> y"}));
    const auto sampler = std::make_shared<Sampler>(1);
    predictor.Observe(sampler);
    Random random;
    for (const double value : {1e6, kInf, std::nan("")}) {
      const Array x = OnePixel(value, 0)(layer, layer.X(), random);
      const Array y = layer.Forward({x, Tabulate(layer.W(), [](const Index&) { return 1; })})[0];
      ExpectAsSafeAsDirect(predictor.Run({x.ToTensor()})[0], y, y);
    }
    EXPECT_TRUE(std::ranges::any_of(sampler->profile().operators, [](const OperatorProfile& op) {
      return op.kernel.starts_with("Winograd");
    }));
  }
}

}  // namespace
}  // namespace doppio::test
