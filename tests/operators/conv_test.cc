#include <numeric>

#include "doppio/tests/support/conv_layer.h"

namespace doppio::test {
namespace {

TEST(Conv, RandomGeometry) {
  Random random;
  for (int round = 0; round < 100; ++round) {
    const Layer layer = {Windows::Draw(random, 8, 2), random.Between(1, 2), random.Between(1, 3),
                         random.Between(1, 5), random.Between(1, 5)};
    layer.Check(random);
    if (round % 4 == 0) CheckGradient(layer.Case(layer.Args(), random.Coin(), random));
  }
}

// With enough channels for several panels, and a ragged one.
TEST(Conv, WideLayers) {
  Random random;
  for (const bool last : {false, true}) {
    const Windows same = {last, {7, 9}, {3, 3}, {1, 1}, {1, 1}, {1, 1}};
    Layer{same, 1, 1, 19, 35}.Check(random);
    Layer{same, 2, 2, 16, 16}.Check(random);
    Layer{same, 2, 37, 1, 1}.Check(random);  // Depthwise.
    Layer{same, 1, 17, 1, 2}.Check(random);
    Layer{{last, {7, 9}, {1, 1}}, 2, 1, 67, 33}.Check(random);
    Layer{{last, {7, 9}, {1, 1}}, 2, 3, 5, 7}.Check(random);
    Layer{{last, {7, 9}, {1, 1}, {2, 2}}, 2, 1, 32, 48}.Check(random);
    Layer{{last, {21, 21}, {7, 7}, {2, 2}, {3, 3}, {3, 3}}, 1, 1, 3, 32}.Check(random);
  }
}

// Each width has its own folds and strips, and each number of channels its own last step.
TEST(Conv, NarrowLayers) {
  Random random;
  for (int64_t filters = 1; filters <= 64; filters += filters < 28 ? 1 : 4) {
    const int64_t side = std::array{3, 3, 1, 5}[random.Between(0, 3)];
    const int64_t stride = filters % 3 == 0 ? 2 : 1;
    const Windows windows = {random.Coin(),    {3, random.Between(5, 41)}, {side, side},
                             {stride, stride}, {side / 2, side / 2},       {side / 2, side / 2}};
    Layer{windows, random.Between(1, 2), 1, random.Between(1, 9), filters}.Check(random);
  }
  for (const bool last : {false, true}) {
    const Windows same = {last, {2, 27}, {3, 3}, {1, 1}, {1, 1}, {1, 1}};
    Layer{same, 1, 35, 1, 2}.Check(random);
    Layer{same, 1, 3, 6, 8}.Check(random);
    Layer{same, 1, 1, 65, 16}.Check(random);  // Too deep for one sum.
    Layer{{last, {5, 7}, {5, 5}, {2, 2}, {2, 2}, {2, 2}}, 1, 1, 45, 24}.Check(random);
  }
}

TEST(Conv, ANarrowLayerIsStagedInBands) {
  Random random;
  // Bands that end within a line, that span images, and that are parts of one line. The windows of
  // the volume span too much for bands.
  for (const Layer& layer :
       {Layer{{false, {130, 101}, {3, 3}, {2, 2}, {1, 1}, {1, 1}}, 1, 1, 7, 2},
        Layer{{true, {5, 3}, {2, 2}, {3, 3}, {1, 0}, {0, 2}}, 401, 1, 9, 1},
        Layer{{true, {9001}, {3}, {2}, {1}, {1}}, 1, 1, 9, 1},
        Layer{{false, {2, 50, 50}, {2, 1, 2}, {1, 1, 2}, {0, 0, 1}, {0, 1, 0}}, 2, 1, 7, 1}})
    CheckForward(layer.Case(layer.Args(), true, random));
}

// A narrow layer's last step loads terms again, which must not meet a weight of zero.
TEST(Conv, AnInfinityOrANaNStaysInItsWindows) {
  Random random;
  for (const int64_t filters : {3, 8, 24}) {
    for (const int64_t channels : {3, 5, 6}) {
      const Layer layer = {
          {true, {3, 41}, {3, 3}, {1, 1}, {1, 1}, {1, 1}}, 1, 1, channels, filters};
      OperatorCase test = layer.Case(layer.Args(), true, random);
      for (int64_t c = 0; c < channels; ++c) test.inputs[0][{0, 1, 5 * c + 2, c}] = INFINITY;
      test.inputs[0][{0, 0, 40, 0}] = NAN;
      CheckForward(test);
    }
  }
}

TEST(Conv, LargePointwiseLayers) {
  Random random;
  for (const Layer& layer : {Layer{{false, {11, 13}, {1, 1}}, 2, 1, 29, 131},
                             Layer{{false, {1031}, {1}}, 1, 1, 37, 15}}) {
    for (const bool bias : {false, true}) CheckForward(layer.Case(layer.Args(), bias, random));
  }
}

TEST(Conv, ABatchThatGoesThroughInParts) {
  Random random;
  Layer{{false, {50001}, {2}}, 3, 1, 1, 2}.Check(random);
  Layer{{false, {35001}, {2}, {3}}, 4, 1, 2, 1}.Check(random);
}

// With its padding, each image is so large that it is staged alone.
TEST(Conv, TheFilterGradientAddsUpThePartsOfABatch) {
  if (OnGpu()) GTEST_SKIP();
  constexpr int64_t kPad = 4'200'000;
  constexpr int64_t kStride = 12;
  Random random;
  const Array x = random.Values({2, 1, 39});
  const Array dy = random.Values({2, 1, 2 * kPad / kStride + 4});
  const Array dw = SumTo({2, 4, 3}, {1, 1, 3}, [&](const Index& i) {
    return x[{i[0], 0, i[1] * kStride + i[2]}] * dy[{i[0], 0, kPad / kStride + i[1]}];
  });
  const std::string op = fmt::format("ConvGradient no_bias=1 pad={} stride={}", kPad, kStride);
  ExpectNear(Results(op, {x.ToTensor(), dw.ToTensor(), dy.ToTensor()})[0], dw);
}

// Terms of one sign are where a single float32 sum drifts most.
TEST(Conv, TheFilterGradientOfALargeBatchStaysAccurate) {
  Workspace workspace;
  workspace.SetThreads(1);
  workspace.RunNetOnce(
      Net({"UniformFill -> X shape=[64,1,128,128]", "UniformFill -> dY shape=[64,1,128,128]",
           "ConstantFill -> W shape=[1,1,3,3]", "ConvGradient X,W,dY -> dW,db pad=1"}));
  const Array x(workspace.PeekBlob("X"));
  const Array dy(workspace.PeekBlob("dY"));
  const double centre =
      std::inner_product(x.values.begin(), x.values.end(), dy.values.begin(), 0.0);
  EXPECT_NEAR(workspace.PeekBlob("dW").values<float>()[4] / centre, 1, 2e-5);
}

TEST(Conv, StridesWithSeveralPanelsOfChannels) {
  Random random;
  for (const bool last : {false, true}) {
    Layer{{last, {9, 11}, {3, 4}, {2, 3}, {1, 2}, {1, 0}}, 2, 1, 70, 5}.Check(random);
    Layer{{last, {9, 11}, {3, 3}, {2, 2}, {1, 1}, {1, 1}}, 2, 83, 1, 1}.Check(random);
    Layer{{last, {12, 40}, {2, 3}, {4, 6}, {0, 1}, {3, 0}, {6, 4}}, 1, 2, 3, 4}.Check(random);
    Layer{{last, {3, 61}, {1, 2}, {5, 20}}, 2, 1, 5, 3}.Check(random);
  }
}

TEST(Conv, EachThreadStagesItsOwnImages) {
  Random random;
  const Layer layer = {{false, {2, 3}, {2, 2}, {3, 3}, {100, 200}, {100, 200}}, 25, 1, 2, 1};
  CheckForward(layer.Case(layer.Args(), true, random));
}

TEST(Conv, AHugeDilationTakesNoMemory) {
  Random random;
  constexpr int64_t kFar = 1 << 22;
  for (const bool last : {false, true}) {
    const Windows windows = {last,         {3, 3},       {3, 3},      {1, 1},
                             {kFar, kFar}, {kFar, kFar}, {kFar, kFar}};
    SetMemoryLimit(internal::CurrentMemoryUse().bytes + (16 << 20));
    if (!TestDevice().is_cuda()) Layer{windows}.Check(random);
    SetMemoryLimit(0);
  }
}

TEST(Conv, PaddingWiderThanTheKernel) {
  Random random;
  Layer{{false, {3, 4}, {1, 2}, {1, 2}, {2, 3}, {1, 4}}}.Check(random);
}

TEST(Conv, EmptyTensors) {
  Random random;
  const Windows windows = {false, {4, 4}, {3, 3}};
  for (const Layer& layer : {Layer{windows, 0}, Layer{windows, 2, 1, 0}, Layer{windows, 2, 1, 3, 0},
                             Layer{{false, {0}, {1}, {1}, {1}, {1}}}}) {
    layer.Check(random);
    CheckBoth(layer.Case(layer.Args(), true, random));
  }
}

TEST(Conv, EverySpellingOfTheGeometry) {
  Random random;
  const auto check = [&](const std::string& args, const Windows& windows) {
    CheckForward(Layer{windows}.Case(args, true, random));
  };
  check("kernel=3 stride=2 pad=1 dilation=2",
        {false, {8, 9}, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {2, 2}});
  check(
      "kernel_h=2 kernel_w=3 stride_h=1 stride_w=2 pad_t=0 pad_l=1 pad_b=2 pad_r=3 dilation_h=2 "
      "dilation_w=1",
      {false, {8, 9}, {2, 3}, {1, 2}, {0, 1}, {2, 3}, {2, 1}});
  check("order=nhwc", {true, {5, 5}, {2, 3}});
  check("legacy_pad=1 stride=2", {false, {8, 9}, {3, 3}, {2, 2}});
  check("legacy_pad=2 stride=2", {false, {8, 9}, {3, 3}, {2, 2}, {0, 1}, {1, 1}});
  check("legacy_pad=2 stride=4", {false, {8, 8}, {1, 1}, {4, 4}});
}

TEST(Conv, PackedFiltersAreNeverStale) {
  Random random;
  Layer layer = {{false, {6, 6}, {3, 3}}, 1, 1, 16, 16};
  Workspace parent;
  parent.FeedBlob("W", Zeros(layer.W()));
  Workspace workspace = parent.CreateChild();
  workspace.FeedBlob("X", Zeros(layer.X()));
  workspace.CreateNet(Net({"Conv X,W -> Y"}));
  const std::vector<std::function<void()>> changes = {
      [&] { workspace.FeedBlob("W", random.Values(layer.W()).ToTensor()); },
      [&] { parent.FeedBlob("W", random.Values(layer.W()).ToTensor()); },
      [&] { parent.RunOperatorOnce(Op("Add W,W -> W")); },
      [&] {
        layer.windows.in = {40, 5};
      },
      [&] { workspace.RunOperatorOnce(Op("Relu W -> W")); },
      [&] {
        layer.windows.in = {6, 6};
      }};
  for (const auto& change : changes) {
    change();
    const Array x = random.Values(layer.X());
    workspace.FeedBlob("X", x.ToTensor());
    workspace.RunNet("net");
    ExpectNear(workspace.PeekBlob("Y"), layer.Forward({x, Array(workspace.PeekBlob("W"))})[0],
               Layer::kTolerance);
  }
}

TEST(Conv, TheGradientOfTheInputCanBeLeftOut) {
  NetDef net = Net({"Conv X,W,b -> Y no_gradient_to_input=1"});
  const GradientMap gradients = AddGradientOperators(net, {"Y"});
  EXPECT_TRUE(gradients.contains("W") && gradients.contains("b") && !gradients.contains("X"));
}

TEST(Conv, Errors) {
  const TensorSpec x = F32({1, 4, 5, 5});
  const TensorSpec w = F32({6, 4, 3, 3});
  EXPECT_TRUE(Rejects("Conv data,W -> Y", {F32({1}), w}, {"'data' float32[1]", "NCHW"}));
  EXPECT_TRUE(Rejects("Conv X,W -> Y", {x, F32({6, 3, 3, 3})}, {"4 channels", "takes 3"}));
  EXPECT_TRUE(Rejects("Conv X,W -> Y", {x, F32({6, 4, 3})}, {"same number of axes"}));
  EXPECT_TRUE(Rejects("Conv X,W -> Y kernel=2", {x, w}, {"kernel of [2, 2]"}));
  EXPECT_TRUE(Rejects("Conv X,W -> Y group=4", {x, F32({6, 1, 3, 3})}, {"4 groups"}));
  EXPECT_TRUE(Rejects("Conv X,W -> Y dilation=3", {x, w}, {"spans 7", "only 5"}));
  EXPECT_TRUE(Rejects("Conv X,W -> Y legacy_pad=2 pad=1", {x, w}, {"legacy_pad=2"}));
  EXPECT_TRUE(Rejects("Conv X,W -> Y pads=[1,1]", {x, w}, {"pads has 2 values", "4"}));
  EXPECT_TRUE(Rejects("Conv X,W -> Y pad_t=1", {x, w}, {"pad_t, pad_l, pad_b and pad_r"}));
  EXPECT_TRUE(Rejects("Conv X,W -> Y pad=10000000", {x, w}, {"out of memory"}));
  EXPECT_TRUE(Rejects("Conv X,W,b -> Y", {x, w, F32({5})}, {"'b' float32[5]", "[6]"}));
  EXPECT_TRUE(Rejects("ConvGradient X,W,dY -> dW,db", {x, w, F32({1, 6, 3, 4})}, {"'dY'"}));
}

}  // namespace
}  // namespace doppio::test
