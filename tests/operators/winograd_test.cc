// Every tile size, whatever the cost model would choose, and then the model's choices.
#include "doppio/kernels/winograd/winograd.h"

#include <cmath>

#include "doppio/tests/support/forced_winograd.h"

namespace doppio::test {
namespace {

void CheckWinograd(const Layer& layer, int64_t points, Random& random) {
  OperatorCase forward = layer.Case("", random.Coin(), random);
  forward.op = ForcedWinograd<false>::Line(layer, points);
  forward.tolerance = 4e-5;  // Of the worst element.
  CheckForward(forward);
  CheckForward({ForcedWinograd<true>::Line(layer, points),
                {random.Values(layer.X()), random.Values(layer.W()), random.Values(layer.Y())},
                [&](const Arrays& in) {
                  const Arrays all = layer.Backward(in);
                  return Arrays{all[0], all[2]};
                },
                4e-5});
}

TEST(Winograd, RandomGeometryWithEveryTile) {
  Random random;
  for (const auto& [kernel, stride, points] : WinogradTiles()) {
    for (int round = 0; round < (stride == 1 ? 10 : 6); ++round) {
      Windows windows = {round % 2 == 0, {0, 0}, {kernel, kernel}};
      for (int axis = 0; axis < 2; ++axis) {
        // A factor of both the stride and the dilation adds no phases.
        const int64_t common = random.Between(1, round < 4 ? 2 : 1);
        const int64_t dilation = random.Between(1, round < 4 ? 3 : 1);
        windows.stride[axis] = common * stride;
        windows.dilation[axis] = common * (dilation == stride ? 1 : dilation);
        windows.pad_begin[axis] = random.Between(0, kernel);
        windows.pad_end[axis] = random.Between(0, kernel);
        const int64_t least = (kernel - 1) * windows.dilation[axis] + 1 - windows.pad_begin[axis] -
                              windows.pad_end[axis];
        windows.in[axis] =
            std::max<int64_t>(least, 1) + random.Between(0, 7 * windows.stride[axis]);
      }
      CheckWinograd({windows, random.Between(1, 2), random.Between(1, 2), random.Between(1, 5),
                     random.Between(1, 5)},
                    points, random);
    }
  }
}

TEST(Winograd, SeveralStripsRunsAndBlocks) {
  Random random;
  for (const bool last : {false, true}) {
    CheckWinograd({{last, {5, 61}, {3, 3}}, 1, 1, 37, 18}, 8, random);
    CheckWinograd({{last, {6, 9}, {5, 5}}, 1, 1, 16, 67}, 8, random);
    // Enough tiles for each thread to have blocks of its own, and for the sums to be gathered
    // twice.
    CheckWinograd({{last, {59, 91}, {3, 3}}, 5, 1, 1, 2}, 4, random);
  }
}

TEST(Winograd, SeveralRunsAndBlocksWithPhases) {
  Random random;
  for (const bool last : {false, true}) {
    CheckWinograd({{last, {7, 171}, {5, 5}, {2, 2}}, 1, 1, 18, 3}, 8, random);
    CheckWinograd({{last, {9, 17}, {7, 7}, {2, 2}}, 1, 2, 16, 19}, 8, random);
    CheckWinograd({{last, {61, 151}, {5, 5}, {2, 2}}, 6, 1, 1, 1}, 4, random);
  }
}

TEST(Winograd, AnImageThatNoWindowReaches) {
  Random random;
  CheckWinograd({{false, {1, 1}, {3, 3}, {2, 2}, {3, 3}, {3, 3}, {2, 2}}}, 6, random);
}

double RelativeError(const Tensor& got, const Tensor& expected) {
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < got.shape().elements(); ++i) {
    error += std::pow(double{got.values<float>()[i]} - expected.values<float>()[i], 2);
    norm += std::pow(expected.values<float>()[i], 2);
  }
  return std::sqrt(error / norm);
}

// Against the direct kernels, whose own error is a tenth of the promised one.
TEST(Winograd, KeepsThePromisedAccuracyAndCanBeTurnedOff) {
  for (const auto& [kernel, stride] : {std::pair(3, 1), {5, 1}, {5, 2}, {7, 2}}) {
    for (const char* least : {"-1.0", "0.0"}) {
      Workspace workspace;
      const int channels = 256 / (stride * stride);
      workspace.RunNetOnce(
          Net({fmt::format("UniformFill -> X shape=[1,{0},{1},{1}] min={2}", channels, 36 * stride,
                           least),
               fmt::format("UniformFill -> dY shape=[1,48,36,36] min={}", least),
               fmt::format("GaussianFill -> W shape=[48,{0},{1},{1}]", channels, kernel)}));
      const std::string args = fmt::format("pad={} stride={}", kernel / 2, stride);
      NetDef net = Net({"Conv X,W -> Y " + args, "ConvGradient X,W,dY -> dW,db,dX " + args});
      std::map<std::string, Tensor> direct;
      for (const std::string engine : {"NNPACK,DIRECT", ""}) {
        for (OperatorDef& op : *net.mutable_op()) op.set_engine(engine);
        workspace.CreateNet(net, /*overwrite=*/true);
        for (const OperatorProfile& op : workspace.BenchmarkNet("net", {0, 1}).operators) {
          EXPECT_EQ(op.kernel.starts_with("Winograd"), engine.empty()) << op.kernel;
        }
        for (const char* name : {"Y", "dW", "dX"}) {
          const Tensor& expected =
              direct.try_emplace(name, workspace.FetchBlob(name)).first->second;
          EXPECT_LT(RelativeError(workspace.PeekBlob(name), expected), 2e-5)
              << name << kernel << least;
        }
      }
    }
  }
}

ops::Convolution Square(int64_t batch, int64_t channels, int64_t side, int64_t kernel,
                        int64_t stride = 1, int64_t dilation = 1) {
  const int64_t pad = kernel / 2 * dilation;
  const ops::Extent extent = {side * stride, side, kernel, stride, dilation, pad, pad};
  return {{false, batch, channels, {extent, extent}}, channels, 1};
}

TEST(Winograd, IsChosenOnlyWhereItCanPay) {
  const auto choice = [](const ops::Convolution& conv) {
    return ops::ChooseWinograd(ops::ConvPass::kForward, conv, ops::ConvUse::kChangingFilters);
  };
  EXPECT_EQ(choice(Square(8, 256, 128, 5)), 8);
  EXPECT_EQ(choice(Square(64, 64, 8, 3)), 6);
  EXPECT_EQ(choice(Square(8, 3, 224, 3)), std::nullopt);
  EXPECT_EQ(choice(Square(1, 512, 7, 3)), std::nullopt);
  EXPECT_EQ(choice(Square(8, 64, 56, 7)), std::nullopt);

  EXPECT_EQ(choice(Square(8, 256, 64, 5, 2)), 8);
  EXPECT_EQ(choice(Square(8, 64, 56, 7, 2)), 8);
  EXPECT_EQ(choice(Square(8, 256, 64, 5, 2, 2)), 8);
  EXPECT_EQ(choice(Square(1, 256, 14, 5, 2)), std::nullopt);
  EXPECT_EQ(choice(Square(8, 256, 64, 5, 3)), std::nullopt);
  EXPECT_EQ(
      ops::ChooseWinograd(ops::ConvPass::kInputGradient, Square(64, 64, 8, 5, 2, (1 << 30) + 1),
                          ops::ConvUse::kChangingFilters),
      std::nullopt);
}

TEST(Winograd, AFirstLayerTakesItOnlyForItsInputGradient) {
  ops::Convolution conv = Square(8, 3, 112, 7, 2);
  conv.filters = 64;
  using enum ops::ConvPass;
  for (const ops::ConvPass pass : {kForward, kFilterGradient, kInputGradient}) {
    EXPECT_EQ(ops::ChooseWinograd(pass, conv, ops::ConvUse::kChangingFilters).has_value(),
              pass == kInputGradient);
  }
}

TEST(Winograd, ScratchIsBoundedWhateverTheBatchAndTheThreads) {
  for (const int64_t channels : {64, 256, 304, 400, 600, 1200}) {
    for (const int threads : {1, 2, 16, 256}) {
      for (const auto& [kernel, stride] : {std::pair(3, 1), {5, 1}, {3, 2}, {5, 2}, {7, 2}}) {
        const ops::ConvParams plan = {Square(4096, channels, 64, kernel, stride)};
        const ops::ConvGradientParams gradient = {plan, {std::nullopt, 1}};
        if (!ops::ChooseWinograd(ops::ConvPass::kForward, plan.conv,
                                 ops::ConvUse::kChangingFilters))
          continue;
        const size_t most = (size_t{256} << 20) + threads * (size_t{512} << 10);
        EXPECT_LT(ops::Conv::Cpu(plan, {threads}).scratch_bytes, most);
        EXPECT_LT(ops::ConvGradient::Cpu(gradient, {threads}).scratch_bytes, most) << channels;
      }
    }
  }
}

}  // namespace
}  // namespace doppio::test
