// Caffe2's rarer operators that have SIMD kernels, or that index memory by their inputs' values.
#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

const std::vector<Shape> kScoreShapes = {{0, 4}, {3, 1}, {5, 13}};

Array RowSums(const Shape& x, const std::function<double(const Index&)>& term) {
  return Reshaped(SumTo(x, x.With(1, 1), term), {x[0]});
}

TEST(Loss, DistancesAndCrossEntropies) {
  Random random;
  for (const Shape& x : kScoreShapes) {
    const Arrays pair = {random.Distinct(x), random.Values(x)};
    CheckBoth({"L1Distance", pair, Giving([&](const Arrays& in) {
                 return RowSums(x, [&](const Index& i) { return std::abs(in[0][i] - in[1][i]); });
               })});
    CheckBoth({"CosineSimilarity", {random.Values(x), pair[1]}, Giving([&](const Arrays& in) {
                 const auto dot = [&](int a, int b) {
                   return RowSums(x, [&](const Index& i) { return in[a][i] * in[b][i]; });
                 };
                 return Tabulate({x[0]}, [&](const Index& i) {
                   return dot(0, 1)[i] / std::sqrt(dot(0, 0)[i] * dot(1, 1)[i]);
                 });
               })});
    const auto entropy = Giving([&](const Arrays& in) {
      return RowSums(x, [&](const Index& i) { return -in[1][i] * std::log(in[0][i]); });
    });
    CheckBoth({"CrossEntropy", {random.Positive(x), random.Positive(x)}, entropy, 1e-6, {1}});
    const auto weighted = Giving([&](const Arrays& in) {
      return RowSums(x, [&](const Index& i) {
        const double loss = std::log1p(std::exp(in[0][i])) - in[0][i] * in[1][i];
        return in[2][i] * loss / static_cast<double>(x[1]);
      });
    });
    const Arrays inputs = {random.Values(x), random.Positive(x), random.Positive(x)};
    CheckBoth({"WeightedSigmoidCrossEntropyWithLogits", inputs, weighted, 1e-6, {1, 2}});
  }
}

TEST(Norm, MomentsAndPowerSums) {
  Random random;
  for (const Shape& x : kScoreShapes) {
    const Shape column = x.With(1, 1);
    const auto length = static_cast<double>(x[1]);
    const auto moments = [&](const Arrays& in) {
      const Array mean = SumTo(x, column, [&](const Index& i) { return in[0][i] / length; });
      const auto square = [&](const Index& i) { return std::pow(in[0][i] - mean[i], 2) / length; };
      return Arrays{mean, SumTo(x, column, square)};
    };
    CheckBoth({"Moments axes=[1]", {random.Values(x)}, moments});
    for (const int p : {1, 2}) {
      const auto mean_power = Giving([&](const Arrays& in) {
        return SumTo(x, {1}, [&](const Index& i) {
          return std::pow(std::abs(in[0][i]), p) / static_cast<double>(x.elements());
        });
      });
      CheckBoth({fmt::format("LpNorm p={} average=1", p), {random.Values(x)}, mean_power});
    }
    CheckBoth({"NormalizeL1", {random.Values(x)}, Giving([&](const Arrays& in) {
                 const Array norm =
                     SumTo(x, column, [&](const Index& i) { return std::abs(in[0][i]); });
                 return Tabulate(x, [&](const Index& i) { return in[0][i] / norm[i]; });
               })});
  }
  const Array single = random.Values({37, 1});
  EXPECT_EQ(Results("NormalizeGradient", {single.ToTensor(), single.ToTensor()})[0],
            Zeros({37, 1}));
}

TEST(Norm, RowsOfEitherFloatWithGradients) {
  Random random;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const Shape& x : {Shape{0, 4}, Shape{3, 67}}) {
      const auto normalized = Giving([&](const Arrays& in) {
        const Array squares = SumTo(x, x.With(1, 1), [&](const Index& i) {
          return in[0][i] * in[0][i] / static_cast<double>(x[1]);
        });
        const auto y = [&](const Index& i) {
          return in[0][i] / std::sqrt(squares[i] + 0.25) * in[1][i] + in[2][i];
        };
        return Tabulate(x, y, dtype);
      });
      const Arrays inputs = {random.Values(x, dtype), random.Values({x[1]}, dtype),
                             random.Values({x[1]}, dtype)};
      CheckBoth({"RMSNorm eps=0.25", inputs, normalized, dtype == DType::kFloat32 ? 1e-6 : 1e-14});
    }
  }
}

TEST(Functions, Glu) {
  Random random;
  for (const Shape& y : {Shape{2, 0, 3}, Shape{3, 5, 1}, Shape{2, 3, 7}}) {
    CheckBoth({"Glu dim=1", {random.Values(y.With(1, 2 * y[1]))}, Giving([&](const Arrays& in) {
                 return Tabulate(y, [&](const Index& i) {
                   return in[0][i] / (1 + std::exp(-in[0][{i[0], i[1] + y[1], i[2]}]));
                 });
               })});
  }
}

TEST(Reduce, MaximaOfPrefixes) {
  Random random;
  for (const bool front : {false, true}) {
    const Array lengths({5}, {1, 5, 3, 2, 4}, DType::kInt32);
    const auto maxima = Giving([&](const Arrays& in) {
      return Tabulate({5}, [&](const Index& i) {
        double best = -HUGE_VAL;
        for (int64_t k = 0; k < static_cast<int64_t>(lengths[i]); ++k)
          best = std::max(best, in[0][front ? Index{k, i[0]} : Index{i[0], k}]);
        return best;
      });
    });
    const std::string op = front ? "ReduceFrontMax" : "ReduceBackMax";
    CheckBoth({op, {random.Distinct({5, 5}), lengths}, maxima});
    EXPECT_TRUE(Throws(
        [&] {
          Results(op, {Zeros({1, 1}), Tensor::Of<int32_t>({1}, {2})});
        },
        {"length 2"}));
  }
}

TEST(Index, TopKPadsAShortAxis) {
  const auto padded = [](const Arrays& in) {
    return Arrays{Array({3}, {in[0].values[1], in[0].values[0], 0}),
                  Array({3}, {1, 0, -1}, DType::kInt64)};
  };
  CheckBoth({"TopK k=3", {Array({2}, {1, 2})}, padded});
  EXPECT_EQ(Results("TopK k=1", {Zeros({0})}, 2)[1], Tensor::Of<int64_t>({1}, {-1}));
}

TEST(Utility, ValuesThatIndexMemoryAreChecked) {
  const Tensor mask = Tensor::Of<bool>({2}, {true, true});
  EXPECT_TRUE(Throws([&] { Results("BooleanUnmask", {mask, Zeros({1})}); }, {"more than its 1"}));
  EXPECT_TRUE(Throws([&] { Results("BooleanUnmask", {mask, Zeros({3})}); }, {"only 2 of its 3"}));
  const Tensor label = Tensor::Of<int32_t>({1}, {2});
  EXPECT_TRUE(Throws(
      [&] {
        Results("MultiClassAccuracy", {Zeros({1, 2}), label}, 2);
      },
      {"label 2"}));
  EXPECT_TRUE(Throws([&] { Results("WeightedSample", {Floats({1, 2}, {1, NAN})}); }, {"weight 1"}));
  EXPECT_TRUE(Throws(
      [&] {
        Results("UniqueUniformFill min=1 max=2", {Zeros({2}), label});
      },
      {"2 different numbers from 1"}));
}

TEST(Utility, RandomIntegersAreTheSameOnEveryTarget) {
  std::optional<Tensor> first;
  ForEachSimdTarget([&] {
    SetSeed(0);
    const Tensor drawn = Results("UniformIntFill shape=[1001] min=-2 max=3", {})[0];
    EXPECT_EQ(std::ranges::min(drawn.values<int32_t>()), -2);
    EXPECT_EQ(std::ranges::max(drawn.values<int32_t>()), 3);
    EXPECT_TRUE(first.value_or(drawn) == drawn);
    first = drawn;
  });
}

}  // namespace
}  // namespace doppio::test
