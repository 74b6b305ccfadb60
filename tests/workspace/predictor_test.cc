#include "doppio/workspace/predictor.h"

#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

using Tensors = std::vector<Tensor>;

const std::vector<std::string> kWeights = {"GivenTensorFill -> w shape=[1,2] values=[1,2]",
                                           "GivenTensorFill -> b shape=[1] values=[0.5]"};

Predictor Layer(std::vector<std::string> init, const std::vector<std::string>& listed,
                const std::string& op = "FC x,w,b -> y") {
  init.insert(init.end(), kWeights.begin(), kWeights.end());
  NetDef net = Net({op});
  net.clear_name();
  for (const std::string& name : listed) net.add_external_input(name);
  return {Net(init), net};
}

const Tensor kX = Floats({1, 2}, {3, 4});
const Tensors kY = {Floats({1, 1}, {11.5})};

TEST(Predictor, BindsToWhatTheInitNetLeavesUnset) {
  Predictor predictor = Layer({}, {"w", "b", "x", "unused_queue"});
  EXPECT_EQ(predictor.RunByName({{"x", kX}}), kY);
  EXPECT_EQ(predictor.Run({kX}), kY);
  EXPECT_EQ(predictor.output_names(), std::vector<std::string>{"y"});
  EXPECT_TRUE(Throws([&] { predictor.Run({kX, kX}); }, {"by name"}));
  EXPECT_TRUE(Throws([&] { predictor.Run({}); }, {"needs the input 'x'"}));
  EXPECT_TRUE(Throws([&] { predictor.RunByName({{"xx", kX}}); }, {"did you mean 'x'?"}));
}

TEST(Predictor, BindsToAPlaceholderOnlyIfItIsListedFirst) {
  const std::string placeholder = "ConstantFill -> x shape=[1]";
  EXPECT_EQ(Layer({placeholder}, {"x", "w", "b"}).Run({kX}), kY);
  EXPECT_TRUE(Throws([&] { Layer({placeholder}, {"w", "b", "x"}).Run({kX}); }, {"by name"}));
}

TEST(Predictor, AWeightGivenByNameHoldsForThatCallOnly) {
  Predictor predictor = Layer({}, {});
  for (int call = 0; call < 2; ++call) {
    EXPECT_EQ(predictor.RunByName({{"x", kX}, {"b", Floats({1}, {9})}}),
              Tensors{Floats({1, 1}, {20})});
  }
  EXPECT_EQ(predictor.Run({kX}), kY);
}

TEST(Predictor, APackedWeightComesBackWhenAnotherCallNeedsIt) {
  Predictor predictor = Layer({}, {});
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(predictor.Run({kX}), kY);
    EXPECT_EQ(predictor.RunByName({{"x", kX}, {"w", Floats({1, 2}, {1, 0})}}),
              Tensors{Floats({1, 1}, {3.5})});
    EXPECT_EQ(predictor.RunByName({{"x", kX}, {"b", Floats({1}, {9})}}),
              Tensors{Floats({1, 1}, {20})});
  }
}

TEST(Predictor, HoldsItsWeightsOnceAndNamesTheUsersOperatorInAnError) {
  const size_t before = internal::CurrentMemoryUse().bytes;
  Predictor predictor(Net({"ConstantFill -> w shape=[512,512] value=1.0"}),
                      Net({"Relu x -> x", "FC x,w -> y", "Relu y -> y"}));
  EXPECT_TRUE(Throws([&] { predictor.Run({kX}); }, {"op 1 (FC -> y)", "'x' float32[1, 2]"}));
  EXPECT_EQ(predictor.Run({Zeros({3, 512})}), Tensors{Zeros({3, 512})});
  EXPECT_TRUE(Throws([&] { predictor.Run({kX}); }, {"op 1 (FC -> y)", "'w' float32[512, 512]"}));
  EXPECT_EQ(predictor.Run({Zeros({0, 512})}), Tensors{Zeros({0, 512})});
  EXPECT_LT(internal::CurrentMemoryUse().bytes - before, 512 * 512 * sizeof(float) * 5 / 4);
  EXPECT_EQ(predictor.Run({Zeros({1, 2, 256})}), Tensors{Zeros({1, 512})});
}

TEST(Predictor, RunsWhatOnlyARunCanSize) {
  Predictor predictor(
      {}, Net({"BitmaskCompress x -> v,b,o,s", "Relu v -> v", "BitmaskDecompress v,b,o,s -> y"}));
  EXPECT_EQ(predictor.Run({Floats({3}, {0, -1, 2})}), Tensors{Floats({3}, {0, 0, 2})});
  EXPECT_EQ(predictor.Run({Floats({3}, {4, 1, 2})}), Tensors{Floats({3}, {4, 1, 2})});
}

TEST(Predictor, MayOverwriteItsInputButNotAWeight) {
  EXPECT_EQ(Layer({}, {}, "Add x,w -> x").Run({kX}), Tensors{Floats({1, 2}, {4, 6})});
  EXPECT_TRUE(
      Throws([&] { Layer({}, {}, "Add x,w -> w").Run({kX}); }, {"writes to its weight 'w'"}));
}

}  // namespace
}  // namespace doppio::test
