#include <array>

#include "doppio/tests/support/array.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

TEST(BoundBlobs, AreReadAndWrittenWhereTheyLie) {
  std::array<float, 2> x = {-1, 2};
  std::array<float, 2> y = {};
  Workspace workspace;
  workspace.BindBlob("x", {{2}, x.data()});
  workspace.BindBlob("y", {{2}, y.data()});
  workspace.CreateNet(Net({"Relu x -> y"}));
  const uint64_t allocations = internal::CurrentMemoryUse().allocations;
  workspace.RunNet("net");
  EXPECT_EQ(y, (std::array<float, 2>{0, 2}));
  x[0] = 5;
  workspace.RunNet("net");
  EXPECT_EQ(y, (std::array<float, 2>{5, 2}));
  EXPECT_EQ(internal::CurrentMemoryUse().allocations, allocations);
}

TEST(BoundBlobs, AWeightThatChangesUnseenIsPackedAgain) {
  std::vector<float> w(16 * 16 * 3 * 3, 1);
  Workspace workspace;
  workspace.BindBlob("w", {{16, 16, 3, 3}, w.data()});
  workspace.RunNetOnce(Net({"ConstantFill -> x shape=[1,16,3,3] value=1.0"}));
  workspace.CreateNet(Net({"Conv x,w -> y"}));
  for (const float value : {1.0F, 2.0F}) {
    std::ranges::fill(w, value);
    workspace.RunNet("net");
    EXPECT_NEAR(workspace.PeekBlob("y").values<float>()[0], 144 * value, 1e-3);
  }
}

TEST(BoundBlobs, LetGoOfTheMemoryWhenFedOrResized) {
  std::array<float, 2> memory = {1, 2};
  const std::array<float, 2> before = memory;
  Workspace workspace;
  const Tensor fed = Floats({2}, {8, 9});
  workspace.BindBlob("x", {{2}, memory.data()});
  workspace.FeedBlob("x", fed);
  EXPECT_NE(workspace.PeekBlob("x").data(), memory.data());
  for (const char* fill : {"ConstantFill -> x shape=[1]", "ConstantFill -> x shape=[3]"}) {
    workspace.BindBlob("x", {{2}, memory.data()});
    workspace.RunNetOnce(Net({fill}));
  }
  EXPECT_EQ(memory, before);
}

TEST(BoundBlobs, StayBoundWhenAResultGoesThroughACopy) {
  std::array<float, 4> x = {1, 2, 3, 4};
  Workspace workspace;
  workspace.BindBlob("x", {{2, 2}, x.data()});
  workspace.RunNetOnce(Net({"Transpose x -> x"}));
  EXPECT_EQ(x, (std::array<float, 4>{1, 3, 2, 4}));
}

TEST(BoundBlobs, RefuseMemoryThatCannotServe) {
  alignas(4) std::array<char, 8> bytes = {};
  Workspace workspace;
  const TensorSpec spec = {DType::kFloat32, {1}};
  EXPECT_TRUE(Throws([&] { workspace.BindBlob("x", {spec, nullptr}); }, {"'x'"}));
  EXPECT_TRUE(Throws([&] { workspace.BindBlob("x", {spec, &bytes[1]}); }, {"'x'", "aligned"}));
  EXPECT_FALSE(workspace.HasBlob("x"));
}

// No vector is aligned there, and the guards on either side must stay as they are.
TEST(RunInto, WritesToMemoryThatIsAlignedOnlyForItsType) {
  const NetDef init =
      Net({"UniformFill -> w shape=[16,16,3,3]", "UniformFill -> v shape=[16,16,1,1]",
           "UniformFill -> f shape=[5,2304]"});
  const std::vector<std::string> nets[] = {
      {"Conv x,w -> y pad=1"},
      {"Conv x,w -> a pad=1", "Conv x,v -> b", "Concat a,b -> y"},
      {"Conv x,v -> a", "NCHW2NHWC a -> y"},
      {"FC x,f -> a", "Softmax a -> y"},
      {"Relu x -> x", "Sigmoid x -> y"},
      {"Copy x -> y"},
      {"Relu w -> y", "Relu x -> z"}};
  const Tensor x = Random().Values({2, 16, 12, 12}).ToTensor();
  std::vector<float> input(x.shape().elements() + 1);
  std::ranges::copy(x.values<float>(), input.begin() + 1);
  const std::vector<float> original = input;
  for (const std::vector<std::string>& lines : nets) {
    NetDef net = Net(lines);
    net.add_external_output("y");
    Predictor predictor(init, net);
    const Tensor expected = predictor.RunByName({{"x", x}})[0];
    std::vector<float> output(expected.shape().elements() + 2, 77);
    predictor.RunInto({{"x", {x.shape(), &input[1]}}}, {{expected.shape(), &output[1]}});
    EXPECT_EQ(Floats(expected.shape(), {output.begin() + 1, output.end() - 1}), expected);
    EXPECT_EQ(output.front() + output.back(), 2 * 77);
    EXPECT_EQ(input, original);

    const std::vector<float> result = output;
    predictor.RunByName({{"x", Zeros(x.shape())}});
    EXPECT_EQ(output, result);
  }
}

TEST(RunInto, RefusesOutputsThatDoNotFit) {
  Predictor predictor({}, Net({"Relu x -> y"}));
  std::array<float, 4> memory = {1, 2, 3, 4};
  const auto run = [&](const std::vector<MutableTensorView>& outputs) {
    return [&, outputs] { predictor.RunInto({{"x", {{2}, memory.data()}}}, outputs); };
  };
  EXPECT_TRUE(Throws(run({}), {"0 outputs"}));
  EXPECT_TRUE(Throws(run({{{1}, &memory[2]}}), {"'y' is float32[2]", "float32[1]"}));
  EXPECT_TRUE(Throws(run({{{2}, &memory[1]}}), {"overlaps the input 'x'"}));
  EXPECT_EQ(memory, (std::array<float, 4>{1, 2, 3, 4}));
}

}  // namespace
}  // namespace doppio::test
