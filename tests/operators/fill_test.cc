#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

Tensor Filled(const OperatorDef& op, int threads = 0) {
  Workspace workspace;
  workspace.SetThreads(threads);
  workspace.FeedBlob("like", Tensor::Of<int64_t>({2}, {3, 1}));
  workspace.FeedBlob("two", Floats({}, {2}));
  workspace.FeedBlob("three", Floats({1}, {3}));
  workspace.RunOperatorOnce(op);
  return workspace.FetchBlob("Y");
}

Tensor Filled(const std::string& line) { return Filled(Op(line)); }

OperatorDef Seeded(const std::string& line, uint32_t seed) {
  OperatorDef op = Op(line);
  op.mutable_device_option()->set_random_seed(seed);
  return op;
}

TEST(Fill, ConstantTakesItsTypeFromDtypeOrElseItsValue) {
  EXPECT_EQ(Filled("ConstantFill -> Y"), Floats({}, {0}));
  EXPECT_EQ(Filled("ConstantFill like -> Y value=1.5"), Floats({2}, {1.5, 1.5}));
  EXPECT_EQ(Filled("ConstantFill -> Y shape=[1] value=7"), Tensor::Of<int64_t>({1}, {7}));
  EXPECT_EQ(Filled("ConstantFill -> Y shape=[1] value=7 dtype=1"), Floats({1}, {7}));
  EXPECT_EQ(Filled("ConstantFill -> Y shape=[1] value=1 dtype=5"), Tensor::Of<bool>({1}, {true}));
  EXPECT_EQ(Filled("ConstantFill -> Y shape=[2] value=hi"),
            Tensor::Of<std::string>({2}, {"hi", "hi"}));
  EXPECT_EQ(Filled("ConstantFill like,three -> Y"), Floats({2}, {3, 3}));
}

TEST(Fill, ConstantOfAnySize) {
  for (const int64_t size : {0, 1, 37, 70001}) {
    for (const DType dtype : {DType::kFloat32, DType::kInt8, DType::kUInt16, DType::kFloat64}) {
      CheckForward(
          {fmt::format("ConstantFill shape=[{}] value=5 dtype={}", size, static_cast<int>(dtype)),
           {},
           [&](const Arrays&) { return Arrays{Array({size}, std::vector(size, 5.0), dtype)}; }});
    }
  }
}

TEST(Fill, TheShapeMayComeFromAnInput) {
  EXPECT_EQ(Filled("XavierFill like -> Y extra_shape=[4]").shape(), Shape({2, 4}));
  EXPECT_EQ(Filled("ConstantFill like -> Y input_as_shape=1 extra_shape=[4]").shape(),
            Shape({3, 1, 4}));
}

TEST(Fill, GivenValues) {
  EXPECT_EQ(Filled("GivenTensorFill -> Y shape=[2,1] values=[0.5,2.0]"), Floats({2, 1}, {0.5, 2}));
  EXPECT_EQ(Filled("GivenTensorFill -> Y shape=[0] values=[]"), Floats({0}, {}));
  EXPECT_EQ(Filled("GivenTensorFill like -> Y values=[1,2] dtype=2"),
            Tensor::Of<int32_t>({2}, {1, 2}));
  EXPECT_EQ(Filled("GivenTensorIntFill -> Y values=[-3]"), Tensor::Of<int32_t>({}, {-3}));
  EXPECT_EQ(Filled("GivenTensorInt16Fill -> Y values=[-3]"), Tensor::Of<int16_t>({}, {-3}));
  EXPECT_EQ(Filled("GivenTensorInt64Fill -> Y values=[9007199254740993]"),
            Tensor::Of<int64_t>({}, {9007199254740993}));
  EXPECT_EQ(Filled("GivenTensorDoubleFill -> Y values=[0.5]"), Tensor::Of<double>({}, {0.5}));
  EXPECT_EQ(Filled("GivenTensorBoolFill like -> Y values=[0,1]"),
            Tensor::Of<bool>({2}, {false, true}));
  EXPECT_EQ(Filled("GivenTensorStringFill -> Y values=hi"), Tensor::Of<std::string>({}, {"hi"}));
}

// Kolmogorov and Smirnov's distance; for this many samples, chance exceeds 0.007 once in 10,000.
void ExpectDistribution(const std::string& line, const std::function<double(double)>& cumulative) {
  SCOPED_TRACE(line);
  ForEachSimdTarget([&] {
    std::vector<double> samples = Array(Filled(line + " shape=[50,20,101]")).values;
    std::sort(samples.begin(), samples.end());
    double distance = 0;
    for (size_t i = 0; i < samples.size(); ++i) {
      ASSERT_TRUE(std::isfinite(samples[i]));
      const double share = static_cast<double>(i) / static_cast<double>(samples.size());
      distance = std::max(distance, std::abs(cumulative(samples[i]) - share));
    }
    EXPECT_LT(distance, 0.007);
  });
}

auto Uniform(double min, double max) {
  return [=](double x) { return (x - min) / (max - min); };
}

auto Normal(double mean, double deviation) {
  return [=](double x) { return std::erfc((mean - x) / deviation / std::sqrt(2)) / 2; };
}

TEST(Fill, Distributions) {
  ExpectDistribution("UniformFill -> Y min=-2 max=5", Uniform(-2, 5));
  ExpectDistribution("UniformFill -> Y min=-3.0e38 max=3.0e38", Uniform(-3e38, 3e38));
  ExpectDistribution("GaussianFill -> Y mean=3 std=0.5", Normal(3, 0.5));
  ExpectDistribution("XavierFill -> Y", Uniform(-std::sqrt(3. / 2020), std::sqrt(3. / 2020)));
  ExpectDistribution("MSRAFill -> Y", Normal(0, std::sqrt(2. / 5050)));
}

TEST(Fill, UniformTakesItsEndsFromInputs) {
  for (const double y : Array(Filled("UniformFill like,two,three -> Y")).values)
    EXPECT_TRUE(y >= 2 && y <= 3);
  EXPECT_TRUE(Throws([] { Filled("UniformFill like,three,two -> Y"); }, {"in order"}));
}

// The seed 0 is the key 0, for which Threefry-2x32-20 turns the counter 0 into 0x6b200159.
TEST(Fill, RandomBitsAreThreefryOnEveryTargetAndThreadCount) {
  const OperatorDef op = Seeded("UniformFill -> Y shape=[70001]", 0);
  const Tensor expected = Filled(op, 1);
  EXPECT_EQ(expected.values<float>()[0], 0x6b2001 * 0x1p-24F);
  ForEachSimdTarget([&] { EXPECT_TRUE(Filled(op, 3) == expected); });
}

TEST(Fill, SeedsRepeatButOperatorsAndRunsDiffer) {
  const auto draws = [](uint64_t workspace_seed, std::optional<uint32_t> net_seed) {
    NetDef net = Net({"GaussianFill -> A shape=[4]", "GaussianFill -> B shape=[4]"});
    if (net_seed) net.mutable_device_option()->set_random_seed(*net_seed);
    Workspace workspace;
    workspace.SetSeed(workspace_seed);
    workspace.CreateNet(net);
    std::vector<Tensor> all;
    for (int run = 0; run < 2; ++run) {
      workspace.RunNet("net");
      for (const char* blob : {"A", "B"}) all.push_back(workspace.FetchBlob(blob));
    }
    for (const Tensor& draw : all) EXPECT_EQ(std::count(all.begin(), all.end(), draw), 1);
    return all;
  };
  EXPECT_EQ(draws(1, {}), draws(1, {}));
  EXPECT_NE(draws(1, {}), draws(2, {}));
  EXPECT_EQ(draws(1, 7), draws(2, 7));
  EXPECT_NE(draws(1, 7), draws(1, 8));
}

TEST(Fill, Errors) {
  EXPECT_TRUE(Rejects("ConstantFill -> Y shape=[2,-1]", {}, {"'shape' is -1"}));
  EXPECT_TRUE(Rejects("ConstantFill -> Y shape=[1048576,1048576]", {}, {"out of memory"}));
  EXPECT_TRUE(Rejects("ConstantFill X -> Y shape=[2]", {F32({2})}, {"twice"}));
  EXPECT_TRUE(Rejects("ConstantFill -> Y input_as_shape=1", {}, {"need an input"}));
  EXPECT_TRUE(Rejects("ConstantFill X -> Y input_as_shape=1", {F32({2})}, {"int32 or int64"}));
  EXPECT_TRUE(Rejects("ConstantFill -> Y dtype=11", {}, {"11 is not"}));
  EXPECT_TRUE(Rejects("ConstantFill -> Y value=300 dtype=6", {}, {"300 does not fit uint8"}));
  EXPECT_TRUE(Rejects("ConstantFill -> Y value=1.5 dtype=2", {}, {"1.5 does not fit int32"}));
  EXPECT_TRUE(
      Rejects("GivenTensorFill -> Y shape=[3] values=[1.0]", {}, {"takes 3 values", "are 1"}));
  EXPECT_TRUE(Rejects("UniformFill -> Y min=2 max=1", {}, {"in order"}));
  EXPECT_TRUE(Rejects("MSRAFill -> Y shape=[3]", {}, {"too few axes"}));
}

}  // namespace
}  // namespace doppio::test
