// The CUDA kernels of a Predictor's fused operators, against the net as written on the CPU. Only
// with --device=cuda.
#include <cmath>

#include "doppio/base/text.h"
#include "doppio/tests/support/operator_case.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

class GpuFused : public testing::Test {
 protected:
  using Lines = std::vector<std::string>;
  using Inputs = std::map<std::string, Array>;

  void SetUp() override {
    if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
  }

  Inputs RandomInputs(const std::map<std::string, Shape>& shapes) {
    Inputs inputs;
    for (const auto& [name, shape] : shapes) {
      inputs.emplace(name, name.starts_with("flag") ? random_.Below(2, shape, DType::kBool)
                                                    : random_.Values(shape));
    }
    return inputs;
  }

  // Compares "y" with `expected`, or else with the CPU's. Returns the kernels of the steps.
  static std::string Kernels(const Lines& lines, const Inputs& inputs,
                             const std::optional<Array>& expected = {}, double tolerance = 1e-5) {
    SCOPED_TRACE(fmt::format("{} {}", internal::Join(lines, "; "), inputs.begin()->second.shape));
    NetDef init = Net({"ConstantFill -> zero value=0.0", "ConstantFill -> c value=0.4",
                       "ConstantFill -> hidden value=-inf.", "GaussianFill -> column shape=[3,1]"});
    init.mutable_device_option()->set_random_seed(1);
    NetDef net = Net(lines);
    net.add_external_output("y");
    std::map<std::string, Tensor> feeds;
    for (const OperatorDef& op : net.op()) {
      for (const std::string& name : op.input()) {
        if (inputs.contains(name)) feeds[name] = inputs.at(name).ToTensor();
      }
    }
    Predictor predictor(init, net);
    const Tensor y = predictor.RunByName(feeds)[0];
    Lines kernels;
    for (const OperatorProfile& op :
         predictor.Benchmark(feeds, {.warmup = 0, .iterations = 1, .roofline = false}).operators) {
      EXPECT_TRUE(op.device.is_cuda()) << op.type;
      kernels.push_back(op.kernel);
    }

    Workspace cpu;
    for (const auto& [name, tensor] : feeds) cpu.FeedBlob(name, tensor);
    for (NetDef* def : {&init, &net}) {
      for (OperatorDef& op : *def->mutable_op()) op.clear_device_option();
      cpu.RunNetOnce(*def);
    }
    ExpectNear(y, expected.value_or(Array(cpu.PeekBlob("y"))), tolerance);
    return internal::Join(kernels, ", ");
  }

  // With `lines` from the scores "s" to the weights "p".
  static std::string KernelsOfAttention(Lines lines, const Inputs& inputs) {
    lines.insert(lines.begin(), "BatchMatMul q,k -> s trans_b=1 broadcast=1");
    lines.emplace_back("BatchMatMul p,v -> y broadcast=1");
    return Kernels(lines, inputs);
  }

  static constexpr const char* kSoftmax = "Softmax s -> p axis=-1";
  static constexpr const char* kOneKernel = "Attention: softmax";

  Random random_;
};

TEST_F(GpuFused, AChainTakesAnyBroadcast) {
  const Lines lines = {"Mul a,b -> t", "Sub d,t -> u", "Relu u -> u",  "Add u,c -> u",
                       "Div e,u -> v", "Div v,b -> v", "Sub v,d -> w", "Add w,a -> y"};
  const std::vector<std::array<Shape, 4>> cases = {{{{3, 8}, {3, 8}, {8}, {3, 1}}},
                                                   {{{2, 1, 7}, {5, 1}, {3, 1, 1, 1}, {2, 5, 7}}},
                                                   {{{1}, {}, {1, 1}, {}}},
                                                   {{{5, 1}, {1, 3, 1, 2}, {2}, {7, 1, 5, 1}}}};
  for (const auto& [a, b, d, e] : cases) {
    Inputs inputs = RandomInputs({{"a", a}, {"b", b}, {"d", d}, {"e", e}});
    if (d.elements() > 1) inputs.at("d").values[1] = NAN;
    EXPECT_EQ(Kernels(lines, inputs), "chain");
  }
  EXPECT_EQ(Kernels(lines, RandomInputs({{"a", {0, 3}}, {"b", {3}}, {"d", {}}, {"e", {}}})),
            "empty");
}

TEST_F(GpuFused, RowNormKeepsItsDigitsInAndBeyondTheRegisters) {
  for (const int64_t length : {1, 7, 48, 385, 1030, 8203}) {
    Inputs inputs = RandomInputs({{"x", {3, length}}, {"scale", {length}}, {"shift", {length}}});
    Array& x = inputs.at("x");
    for (int64_t i = 0; i < length; ++i) x[{1, i}] = static_cast<float>(x[{1, i}] + 1e4);
    x[{2, length / 2}] = NAN;
    for (const bool centered : {false, true}) {
      const auto mean_of = [&](const auto& term) {
        return SumTo(x.shape, {3, 1},
                     [&](const Index& i) { return term(i) / static_cast<double>(length); });
      };
      const Array mean = mean_of([&](const Index& i) { return centered ? x[i] : 0; });
      const Array square = mean_of([&](const Index& i) { return std::pow(x[i] - mean[i], 2); });
      const Array y = Tabulate(x.shape, [&](const Index& i) {
        return (x[i] - mean[i]) / std::sqrt(square[i] + 0.25) * inputs.at("scale")[i] +
               inputs.at("shift")[i];
      });
      const char* line = centered ? "LayerNorm x,scale,shift -> y elementwise_affine=1 epsilon=0.25"
                                  : "RMSNorm x,scale,shift -> y eps=0.25";
      EXPECT_EQ(Kernels({line}, inputs, y, 2e-6), "rows");
    }
  }
  EXPECT_EQ(
      Kernels({"LayerNorm x -> t axis=2", "Mul t,column -> y"}, RandomInputs({{"x", {101, 3, 5}}})),
      "rows");
}

TEST_F(GpuFused, RotaryEmbeddingsAndConcatsReadThroughTransposes) {
  for (const int64_t pairs : {1, 3, 4, 9}) {
    const Inputs inputs =
        RandomInputs({{"x", {2, 5, 3, 18}}, {"cos", {5, pairs}}, {"sin", {5, pairs}}});
    for (const int interleaved : {0, 1}) {
      EXPECT_EQ(Kernels({"Transpose x -> t axes=[0,2,1,3]",
                         fmt::format("RotaryEmbedding t,cos,sin -> y interleaved={}", interleaved)},
                        inputs),
                "rotary");
    }
  }
  for (const int64_t past : {0, 3}) {
    EXPECT_EQ(Kernels({"Transpose x -> t axes=[0,2,1,3]", "Concat past,t -> y axis=2"},
                      RandomInputs({{"x", {2, 5, 3, 8}}, {"past", {2, 3, past, 8}}})),
              "strided");
  }
}

// On the emulator's small GPU these take both tiles of rows, and the last three split their keys.
TEST_F(GpuFused, AttentionOfEachTile) {
  const std::vector<std::array<Shape, 3>> cases = {
      {{{2, 67, 5}, {2, 70, 5}, {2, 70, 3}}},   {{{2, 3, 7, 8}, {2, 1, 9, 8}, {2, 1, 9, 8}}},
      {{{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}},      {{{1, 3, 70}, {1, 131, 70}, {1, 131, 133}}},
      {{{2, 33, 4}, {2, 130, 4}, {2, 130, 4}}}, {{{2, 4, 1, 8}, {2, 1, 300, 8}, {2, 1, 300, 8}}}};
  for (const auto& [q, k, v] : cases) {
    EXPECT_EQ(KernelsOfAttention({"Mul s,c -> s", kSoftmax},
                                 RandomInputs({{"q", q}, {"k", k}, {"v", v}})),
              kOneKernel);
  }
  EXPECT_EQ(Kernels({"Transpose q -> a axes=[1,0,2]", "BatchMatMul a,k -> s", "Mul s,c -> s",
                     kSoftmax, "BatchMatMul p,v -> t", "Transpose t -> y axes=[1,0,2]"},
                    RandomInputs({{"q", {3, 2, 67}}, {"k", {2, 67, 133}}, {"v", {2, 133, 6}}})),
            kOneKernel);
  EXPECT_EQ(
      Kernels({"Attention q,k,v -> y causal=1"},
              RandomInputs({{"q", {1, 2, 70, 4}}, {"k", {1, 1, 140, 4}}, {"v", {1, 1, 140, 4}}})),
      kOneKernel);
}

TEST_F(GpuFused, AttentionWithMasksAndRowsThatHaveNoWeights) {
  for (const int64_t keys : {9, 140}) {
    Inputs inputs = RandomInputs({{"q", {2, 6, 4}},
                                  {"k", {2, keys, 4}},
                                  {"v", {2, keys, 3}},
                                  {"bias", {6, keys}},
                                  {"flags", {2, 1, keys}}});
    Array& bias = inputs.at("bias");
    for (int64_t key = 0; key < keys; ++key) {
      bias[{0, key}] = -INFINITY;
      bias[{1, key}] = std::numeric_limits<float>::lowest();
      if (key < keys * 2 / 3) bias[{2, key}] = -INFINITY;
    }
    bias[{3, 2}] = NAN;
    bias[{4, 1}] = INFINITY;
    inputs.at("v")[{1, keys - 1, 0}] = NAN;
    const std::string add = "Add s,bias -> s";
    const Lines nan_to_zero = {add, kSoftmax, "IsNaN p -> nan as_bool=1",
                               "Where nan,zero,p -> p broadcast=1"};
    for (const Lines& lines : {Lines{add, kSoftmax}, nan_to_zero,
                               Lines{"Where flags,hidden,s -> s broadcast=1", add, kSoftmax},
                               Lines{add, kSoftmax, "Where flags,p,c -> p broadcast=1"}})
      EXPECT_EQ(KernelsOfAttention(lines, inputs), kOneKernel);
  }
}

TEST_F(GpuFused, EntmaxAttentionAndPartsRunOnTheGpu) {
  // With many queries and a small width, entmax's kernel is chosen on every machine.
  const Inputs inputs =
      RandomInputs({{"q", {96, 2}}, {"k", {5, 2}}, {"v", {5, 2}}, {"flags", {96, 5}}});
  const auto hiding = [](const char* fill) -> Lines {
    return {"Mul s,c -> s", fmt::format("Where flags,{},s -> s broadcast=1", fill),
            "Entmax15 s -> p"};
  };
  EXPECT_EQ(KernelsOfAttention(hiding("hidden"), inputs), "Attention: entmax");
  EXPECT_EQ(KernelsOfAttention(hiding("zero"), inputs), "part by part");
}

}  // namespace
}  // namespace doppio::test
