#include <cmath>

#include "doppio/tests/support/windows.h"

namespace doppio::test {
namespace {

enum class Kind { kMax, kAverage, kAverageWithPad };
constexpr std::array kKinds = {Kind::kMax, Kind::kAverage, Kind::kAverageWithPad};

struct DenseLayer {
  Kind kind;
  Windows windows;
  int64_t batch = 2;
  int64_t channels = 3;

  Shape X() const { return windows.ImageShape(batch, channels, windows.in); }
  Shape Y() const { return windows.ImageShape(batch, channels, windows.Out()); }

  std::string Op(const std::string& suffix) const {
    return (kind == Kind::kMax ? "MaxPool" : "AveragePool") + suffix +
           (kind == Kind::kAverageWithPad ? " count_include_pad=1 " : " ");
  }

  // Calls `visit(x, y, divisor)` with the offsets of every element of every window.
  template <class Visit>
  void ForEachElement(const Visit& visit) const {
    const std::vector<Windows::Tap> taps = windows.Taps();
    const int64_t in_area = Shape(windows.in).elements();
    const int64_t out_area = Shape(windows.Out()).elements();
    std::vector<int64_t> divisors(out_area, Shape(windows.kernel).elements());
    if (kind != Kind::kAverageWithPad) {
      divisors.assign(out_area, 0);
      for (const Windows::Tap& tap : taps) ++divisors[tap.out];
    }
    ForEachIndex({batch, channels}, [&](const Index& i) {
      for (const Windows::Tap& tap : taps) {
        visit(windows.At(channels, in_area, i[0], i[1], tap.in),
              windows.At(channels, out_area, i[0], i[1], tap.out),
              static_cast<double>(divisors[tap.out]));
      }
    });
  }

  Array Forward(const Array& x) const {
    Array y(Y(), std::vector(Y().elements(), kind == Kind::kMax ? -HUGE_VAL : 0));
    ForEachElement([&](int64_t from, int64_t to, double divisor) {
      const double value = x.values[from];
      if (kind != Kind::kMax) {
        y.values[to] += value / divisor;
      } else if (std::isnan(value) || value > y.values[to]) {
        y.values[to] = value;
      }
    });
    return y;
  }

  OperatorCase Case(const std::string& args, const Array& x) const {
    return {Op("") + args, {x}, [*this](const Arrays& in) { return Arrays{Forward(in[0])}; }};
  }

  // Small integers, so that maxima are often tied.
  void Check(const std::string& args, Random& random) const {
    const Array x(X(), random.Values(X(), DType::kInt32).values);
    CheckForward(Case(args, x));
    const Array y = Forward(x);
    const Array dy = random.Values(Y());
    Array dx(X());
    ForEachElement([&](int64_t from, int64_t to, double divisor) {
      if (kind != Kind::kMax) dx.values[from] += dy.values[to] / divisor;
      if (kind == Kind::kMax && x.values[from] == y.values[to]) dx.values[from] += dy.values[to];
    });
    CheckForward({Op("Gradient") + args, {x, y, dy}, [&](const Arrays&) { return Arrays{dx}; }});
  }
};

TEST(Pool, RandomGeometry) {
  Random random;
  for (int round = 0; round < 180; ++round) {
    const Windows windows = Windows::Draw(random, 60, 1);
    const DenseLayer layer = {
        kKinds[round % 3], windows, random.Between(1, 2),
        random.Between(1, windows.channels_last && windows.in.size() < 3 ? 35 : 3)};
    layer.Check(windows.Args(), random);
    if (round % 4 == 0) CheckGradient(layer.Case(windows.Args(), random.Distinct(layer.X())));
  }
}

TEST(Pool, LargeEnoughToBeSplit) {
  Random random;
  for (const Kind kind : kKinds) {
    for (const bool last : {false, true}) {
      const DenseLayer layer = {kind, {last, {45, 47}, {3, 3}, {2, 2}, {1, 1}, {1, 1}}, 1, 19};
      layer.Check(layer.windows.Args(), random);
    }
  }
}

TEST(Pool, WindowsThatTileTheImage) {
  Random random;
  for (const int64_t side : {1, 2, 3}) {
    for (const int64_t windows : {2, 7, 131}) {
      const DenseLayer layer = {
          Kind::kMax, {false, {18, windows * side}, {2, side}, {2, side}}, 2, 3};
      layer.Check(layer.windows.Args(), random);
    }
  }
}

TEST(Pool, Global) {
  Random random;
  for (const Kind kind : kKinds) {
    DenseLayer{kind, {false, {5, 7}, {5, 7}}}.Check("global_pooling=1 kernel=0", random);
    DenseLayer{kind, {true, {2, 3, 4}, {2, 3, 4}}, 2, 19}.Check("global_pooling=1 order=NHWC",
                                                                random);
    // One window, which also covers padding.
    DenseLayer{kind, {false, {6, 6}, {7, 7}, {1, 1}, {0, 0}, {1, 1}}}.Check(
        "kernel=7 pads=[0,0,1,1]", random);
  }
}

TEST(Pool, LegacyPadding) {
  Random random;
  for (const Kind kind : kKinds) {
    const auto check = [&](const std::string& args, const Windows& windows) {
      DenseLayer{kind, windows}.Check(args, random);
    };
    check("kernel=3 stride=2 legacy_pad=3", {false, {6, 7}, {3, 3}, {2, 2}, {0, 0}, {1, 0}});
    // Rounding up would add a window that starts in the padding.
    check("kernel=2 stride=2 pad=1 legacy_pad=3", {false, {5, 5}, {2, 2}, {2, 2}, {1, 1}, {0, 0}});
    check("kernel=1 stride=2 legacy_pad=3", {false, {4, 5}, {1, 1}, {2, 2}});
    check("kernel=3 stride=2 legacy_pad=2", {false, {6, 7}, {3, 3}, {2, 2}, {0, 1}, {1, 1}});
    check("kernel=1 stride=4 legacy_pad=2", {false, {8, 8}, {1, 1}, {4, 4}});
  }
}

TEST(Pool, AnEmptyWindowIsRefused) {
  for (const std::string type : {"MaxPool", "AveragePool"})
    EXPECT_TRUE(Rejects(type + " X -> Y kernel=2 pad=1", {F32({1, 1, 0, 3})}, {"no element"}));
}

TEST(Pool, NanAndInfinityReachOnlyTheirWindows) {
  Random random;
  for (const Kind kind : kKinds) {
    const DenseLayer layer = {kind, {false, {6, 40}, {2, 3}, {2, 2}}, 1, 1};
    Array x = random.Values(layer.X());
    x[{0, 0, 0, 4}] = x[{0, 0, 3, 37}] = std::nan("");
    x[{0, 0, 5, 9}] = -HUGE_VAL;
    CheckForward(layer.Case(layer.windows.Args(), x));
  }
}

TEST(Pool, EmptyBatch) {
  Random random;
  for (const Kind kind : kKinds)
    DenseLayer{kind, {false, {4, 4}, {2, 2}}, 0}.Check("kernel=2", random);
}

TEST(Pool, Dilations) {
  Random random;
  for (const bool last : {false, true}) {
    const Windows windows = {last,      {5, 40, 41}, {2, 3, 2}, {1, 2, 1},
                             {1, 0, 1}, {0, 2, 1},   {2, 1, 3}};
    for (const Kind kind : kKinds) {
      const DenseLayer layer = {kind, windows};
      Array x = random.Values(layer.X());
      x.values[100] = NAN;
      CheckForward(layer.Case(windows.Args(), x));
    }
  }
  EXPECT_TRUE(Rejects("MaxPool X -> Y kernel=2 dilation=3 pads=[1,2]", {F32({1, 1, 1})},
                      {"holds no element"}));
}

TEST(Pool, NormsIndicesAndTheWaysBack) {
  const auto expect = [](const std::string& op, const Arrays& inputs, const Arrays& outputs) {
    CheckForward({op, inputs, [=](const Arrays&) { return outputs; }});
  };
  const auto integers = [](const Shape& shape, const std::vector<double>& values) {
    return Array(shape, values, DType::kInt64);
  };
  const Array x = {{1, 2, 2, 3}, {1, -2, 4, 2, 4, 0, 0, 0, 0, 0, 0, 3}};
  const Shape y = {1, 2, 1, 2};
  const Array maxima = {y, {4, 4, 0, 3}};
  expect("LpPool kernel=2", {x}, {{y, {5, 6, 0, 3}}});
  expect("LpPool kernel=2 p=1.0", {x}, {{y, {9, 10, 0, 3}}});
  expect("MaxPool kernel=2", {x}, {maxima, integers(y, {4, 2, 6, 11})});
  expect("MaxPool kernel=2 storage_order=1", {x}, {maxima, integers(y, {3, 4, 6, 11})});
  expect("MaxUnpool kernel=2", {maxima, integers(y, {4, 2, 6, 11})},
         {{x.shape, {0, 0, 4, 0, 4, 0, 0, 0, 0, 0, 0, 3}}});
  EXPECT_THROW(
      Results("MaxUnpool kernel=2", {maxima.ToTensor(), integers(y, {4, 2, 6, 12}).ToTensor()}),
      Error);
  expect("SumPatches", {{{1, 2, 3}, {1, 2, 3, 10, 20, 30}}, integers({1}, {4}), integers({1}, {2})},
         {{{1, 1, 4}, {1, 12, 23, 30}}});
}

TEST(Pool, Errors) {
  const TensorSpec x = F32({1, 2, 4, 4});
  EXPECT_TRUE(Rejects("MaxPool X -> Y", {x}, {"`kernel`"}));
  EXPECT_TRUE(Rejects("MaxPool X -> Y kernel=0", {x}, {"kernel is [0, 0]"}));
  EXPECT_TRUE(Rejects("MaxPool X -> Y kernel=5", {x}, {"spans 5", "only 4"}));
  EXPECT_TRUE(Rejects("MaxPool X -> Y kernel=2 pad=2", {x}, {"smaller than the kernel"}));
  EXPECT_TRUE(
      Rejects("MaxPoolGradient X,Y,dY -> dX kernel=2 dilation=2", {x, x, x}, {"with a dilation"}));
  EXPECT_TRUE(Rejects("MaxPool X -> Y kernel=2 order=CHW", {x}, {"NCHW or NHWC"}));
  EXPECT_TRUE(Rejects("AveragePool X -> Y global_pooling=1 stride=2", {x}, {"no stride"}));
  EXPECT_TRUE(Rejects("MaxPoolGradient X,Y,dY -> dX kernel=2", {x, x, x}, {"'Y'", "[1, 2, 3, 3]"}));
}

}  // namespace
}  // namespace doppio::test
