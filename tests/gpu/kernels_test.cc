// The sizes at which a CUDA kernel changes its way, against the CPU. Only with --device=cuda.
#include "doppio/kernels/cuda/indexer.h"
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

class GpuKernels : public testing::Test {
 protected:
  void SetUp() override {
    if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
  }

  // Compares every blob that the lines write, and those of the gradient of `differentiated`.
  void Compare(const std::vector<std::string>& lines, const std::map<std::string, Array>& inputs,
               const std::string& differentiated = "", double tolerance = 2e-5) {
    SCOPED_TRACE(
        fmt::format("{} {}", lines[0], inputs.empty() ? Shape() : inputs.begin()->second.shape));
    NetDef net = Net(lines);
    Workspace gpu;
    for (const auto& [name, array] : inputs) gpu.FeedBlob(name, array.ToTensor());
    if (!differentiated.empty()) {
      const TensorSpec spec = gpu.InferShapes(net).at(differentiated);
      gpu.FeedBlob("seed", random_.Values(spec.shape, spec.dtype).ToTensor());
      AddGradientOperators(net, {{differentiated, "seed"}});
    }
    Workspace cpu;
    for (const std::string& name : gpu.Blobs()) cpu.FeedBlob(name, gpu.PeekBlob(name));
    for (Workspace* workspace : {&gpu, &cpu}) workspace->SetSeed(0);
    gpu.RunNetOnce(net);
    for (OperatorDef& op : *net.mutable_op()) {
      EXPECT_TRUE(gpu.DeviceOf(op.output(0)).is_cuda()) << op.type() << " fell back";
      op.clear_device_option();
    }
    cpu.RunNetOnce(net);
    for (const std::string& name : cpu.Blobs()) {
      if (name.ends_with("support")) continue;  // Each device chooses which rows to list.
      SCOPED_TRACE(name);
      ExpectNear(gpu.PeekBlob(name), Array(cpu.PeekBlob(name)), tolerance);
    }
  }

  // Q, K and V of [batch, heads, queries, keys]. Every seventh row is flat, and the rest are
  // peaked.
  std::map<std::string, Array> AttentionInputs(const Shape& scores, int64_t key_heads, DType dtype,
                                               int64_t width = 3) {
    Array q = random_.Values(scores.With(3, width), dtype);
    ForEachIndex(q.shape, [&](const Index& i) { q[i] *= i[2] % 7 == 6 ? 0 : 2; });
    return {{"Q", q},
            {"K", random_.Values({scores[0], key_heads, scores[3], width}, dtype)},
            {"V", random_.Values({scores[0], key_heads, scores[3], 2}, dtype)}};
  }

  Random random_;
};

TEST(Divider, AgreesWithDivisionOnBothSidesOf31Bits) {
  Random random;
  for (int trial = 0; trial < 20000; ++trial) {
    const auto near_a_power = [&] {
      const int64_t power = int64_t{1} << random.Between(1, 40);
      return random.Coin() ? power + random.Between(-1, 1) : random.Between(1, power);
    };
    const int64_t number = near_a_power() - 1;
    const int64_t divisor = near_a_power();
    const auto [quotient, remainder] = ops::cuda::Divider(divisor).Divide(number);
    ASSERT_EQ(quotient, number / divisor) << number << " / " << divisor;
    ASSERT_EQ(remainder, number % divisor);
  }
}

TEST_F(GpuKernels, MoreOperandsThanOneLaunchTakes) {
  std::map<std::string, Array> inputs;
  std::string names;
  for (int i = 0; i < 150; ++i) {
    names += fmt::format(" x{}", i);
    inputs.emplace(fmt::format("x{}", i), random_.Values({3, 5}));
  }
  Compare({"Sum" + names + " -> Y"}, inputs);
  Compare({"Sum" + names + " -> x140"}, inputs);
  Compare({"Concat" + names + " -> Y,sizes"}, inputs, "Y");
}

TEST_F(GpuKernels, RowsForPartOfAWarpAWarpABlockAndBeyondTheRegisters) {
  for (const std::string op : {"Softmax", "Sparsemax", "Entmax15", "EntmaxBisect alpha=1.2"}) {
    for (const int64_t length : {9, 256, 257, 4096, 4097, 9001}) {
      Compare({op + " X -> Y axis=1"}, {{"X", random_.Values({3, length})}}, "Y");
    }
    Compare({op + " X -> Y axis=1"}, {{"X", random_.Values({2, 4100, 2})}}, "Y");
    Compare({op + " X -> Y axis=1"}, {{"X", Array({2, 20000})}}, "Y");  // All are candidates.
  }
}

// On the emulator's small GPU these end within a head, a key head, a batch and the whole tensor.
TEST_F(GpuKernels, AttentionInSlabsOfEachShape) {
  const std::vector<std::tuple<Shape, int64_t, Shape>> cases = {
      {{1, 2, 110, 160}, 1, {110, 160}},
      {{1, 3, 50, 160}, 1, {3, 1, 160}},
      {{1, 6, 50, 100}, 3, {1, 100}},
      {{3, 2, 50, 100}, 2, {3, 1, 50, 100}}};
  for (const auto& [scores, key_heads, mask] : cases) {
    std::map<std::string, Array> inputs = AttentionInputs(scores, key_heads, DType::kFloat64);
    inputs.emplace("mask", random_.Values(mask, DType::kFloat64));
    for (double& value : inputs.at("mask").values) value /= 64;
    inputs.emplace("alpha", Array({scores[1]}, std::vector(scores[1], 1.5), DType::kFloat64));
    inputs.at("alpha").values[0] = 2;
    Compare({fmt::format("Attention Q,K,V,mask,alpha -> Y causal={:d}", scores[2] > 100)}, inputs,
            "Y", 1e-9);
  }
}

TEST_F(GpuKernels, AttentionWithSeveralWarpsForARowAndProductsInParts) {
  for (const std::string op : {"Attention Q,K,V -> Y", "Attention Q,K,V -> Y alpha=1.5"}) {
    Compare({op}, AttentionInputs({1, 2, 7, 1100}, 1, DType::kFloat32), "Y");
    Compare({op}, AttentionInputs({1, 1, 7, 4200}, 1, DType::kFloat32), "Y");
    Compare({op}, AttentionInputs({1, 1, 530, 5}, 1, DType::kFloat32), "Y");
    Compare({op}, AttentionInputs({1, 1, 7, 70}, 1, DType::kFloat32, 530), "Y");
  }
}

TEST_F(GpuKernels, GridsStrideOverWhatTheyCannotCover) {
  const Array x = random_.Values({4099, 33});
  Compare({"Mul X,B -> A", "Relu A -> R", "Softmax R -> Y"},
          {{"X", x}, {"B", random_.Values({33})}}, "Y");
  // A row's label must not reach the next row of its block.
  Compare({"EntmaxBisectLoss X,labels -> loss,P alpha=1.25"},
          {{"X", random_.Values({70, 1100})}, {"labels", Array({70}, DType::kInt32)}});
  Compare({"BitmaskCompress R -> v,b,o,s", "BitmaskDecompress v,b,o,s -> Y"},
          {{"R", Array(Results("Relu", {x.ToTensor()})[0])}});
}

TEST_F(GpuKernels, ASeedGivesTheCpusNumbers) {
  Compare({"UniformFill -> U shape=[1001]", "GaussianFill -> G shape=[7,11]"}, {});
}

}  // namespace
}  // namespace doppio::test
