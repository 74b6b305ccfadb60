// What doppio may ask of cuDNN, and how it does without. These only run with --device=cuda.
#include "doppio/tests/support/conv_layer.h"

namespace doppio::test {
namespace {

class GpuConv : public testing::Test {
 protected:
  // The emulator's cuDNN has no algorithm for these numbers of images.
  static constexpr std::array<int64_t, 2> kBatchesWithoutCudnn = {7, 11};

  void SetUp() override {
    if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
  }

  // Every algorithm takes it.
  static Layer ThreeByThree(int64_t channels) {
    return {{false, {8, 8}, {3, 3}, {1, 1}, {1, 1}, {1, 1}}, 1, 1, channels, 8};
  }

  // Zeros, but for a number in one corner and a NaN in the opposite one.
  static Array TwoCorners(const Shape& shape) {
    Array image(shape);
    image.values.front() = 1;
    image.values.back() = NAN;
    return image;
  }

  // Runs the operator, whose inputs are X and W, and returns the name of its kernel.
  std::string KernelOf(const std::string& line, const Arrays& in, bool allow_tf32) {
    NetDef net = Net({line});
    *net.add_arg() = Op(fmt::format("- allow_tf32={:d}", allow_tf32)).arg(0);
    workspace_.FeedBlob("X", in[0].ToTensor());
    workspace_.FeedBlob("W", in[1].ToTensor());
    workspace_.CreateNet(net, /*overwrite=*/true);
    return workspace_.BenchmarkNet("net", {0, 1, true, {}, /*roofline=*/false}).operators[0].kernel;
  }

  Random random_;
  Workspace workspace_;
};

// Each result has at most one term, so it must be exact. An FFT or Winograd's transform would not
// be.
TEST_F(GpuConv, ANaNStaysInItsWindowsAndZerosStayZeros) {
  const Layer layer = ThreeByThree(8);
  const Array image = TwoCorners(layer.X());
  const Array w = random_.Values(layer.W());
  for (const std::string engine : {"", "DIRECT"}) {
    NetDef net = Net({"Conv X,W -> Y pad=1", "ConvGradient X,W,X -> dW,db,dX pad=1",
                      "ConvTranspose X,W -> T pad=1"});
    for (const int i : {0, 1}) net.mutable_op(i)->set_engine(engine);
    workspace_.FeedBlob("X", image.ToTensor());
    workspace_.FeedBlob("W", w.ToTensor());
    workspace_.RunNetOnce(net);
    ExpectNear(workspace_.PeekBlob("Y"), layer.Forward({image, w})[0], 0);
    for (const char* name : {"dX", "T"})
      ExpectNear(workspace_.PeekBlob(name), layer.Backward({image, w, image})[2], 0);
    // The first filter's first channel, which the NaN does not reach.
    const std::span<const float> dw = workspace_.PeekBlob("dW").values<float>().first(9);
    EXPECT_TRUE(std::ranges::equal(dw, std::array{0, 0, 0, 0, 1, 0, 0, 0, 0}));
  }
}

// Tensor cores take 8 channels, and may not take 3. The inputs are too large for float16.
TEST_F(GpuConv, AnAlgorithmRunsWithItsOwnMathTypeAndNoFewerBitsThanAllowed) {
  for (const int64_t channels : {3, 8}) {
    const Layer layer = ThreeByThree(channels);
    Arrays in = {random_.Values(layer.X()), random_.Values(layer.W())};
    for (double& x : in[0].values) x = static_cast<float>(x * 1e6 / 3);
    for (const bool allow_tf32 : {false, true}) {
      const std::string kernel = KernelOf("Conv X,W -> Y pad=1", in, allow_tf32);
      EXPECT_TRUE(kernel.starts_with("cuDNN")) << kernel;
      ExpectNear(workspace_.PeekBlob("Y"), layer.Forward(in)[0], allow_tf32 ? 5e-3 : 2e-6);
    }
  }
}

TEST_F(GpuConv, AllPassesStayOnTheGpuWithoutCudnn) {
  for (int round = 0; round < 16; ++round) {
    const Layer layer = {Windows::Draw(random_, 3, 2), kBatchesWithoutCudnn[round % 2],
                         random_.Between(1, 2), random_.Between(1, 5), random_.Between(1, 2)};
    layer.Check(random_);
  }
  for (const bool last : {false, true}) {
    const Layer layer = {{last, {7, 5}, {3, 3}, {2, 2}}, kBatchesWithoutCudnn[0], 2};
    const Array x(layer.X());
    CheckForward({fmt::format("ConvTranspose stride=2 group=2 order={}", last ? "NHWC" : "NCHW"),
                  {random_.Values(layer.Y()), random_.Values(layer.W())},
                  Giving([&](const Arrays& in) {
                    return layer.Backward({x, in[1], in[0]})[2];
                  }),
                  Layer::kTolerance});
  }
}

// On the emulator's small GPU, slabs end within a line of an image.
TEST_F(GpuConv, TheWindowMatrixInSeveralSlabs) {
  for (const bool last : {false, true}) {
    const Windows windows = {last, {39, 21}, {7, 7}, {2, 1}, {6, 3}, {5, 3}, {2, 1}};
    Layer{windows, kBatchesWithoutCudnn[0], 2, 4, 1}.Check(random_);
  }
}

TEST_F(GpuConv, DepthwiseFiltersHaveAKernelOfOurOwn) {
  for (int round = 0; round < 8; ++round) {
    Layer layer = {Windows::Draw(random_, 8, 2), 2, random_.Between(2, 70), 1, 1};
    layer.windows.channels_last = true;
    const Arrays in = {random_.Values(layer.X()), random_.Values(layer.W())};
    EXPECT_EQ(KernelOf("Conv X,W -> Y" + layer.Args(), in, false), "depthwise");
    ExpectNear(workspace_.PeekBlob("Y"), layer.Forward(in)[0]);
  }
}

}  // namespace
}  // namespace doppio::test
