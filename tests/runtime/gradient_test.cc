#include "doppio/tests/support/array.h"
#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

using Values = std::map<std::string, Tensor>;

// The gradient of each input.
Values Differentiate(NetDef net, const std::vector<GradientSeed>& seeds, const Values& inputs) {
  const GradientMap names = AddGradientOperators(net, seeds);
  Workspace workspace;
  for (const auto& [name, value] : inputs) workspace.FeedBlob(name, value);
  workspace.RunNetOnce(net);
  Values gradients;
  for (const auto& [name, value] : inputs) {
    if (names.contains(name)) gradients[name] = workspace.FetchBlob(names.at(name));
  }
  for (const GradientSeed& seed : seeds) {
    if (!seed.gradient) continue;
    EXPECT_EQ(workspace.FetchBlob(*seed.gradient), inputs.at(*seed.gradient));
  }
  return gradients;
}

Tensor Pair(float a, float b) { return Floats({2}, {a, b}); }

TEST(Gradients, HaveCaffe2sNames) {
  NetDef net = Net({"Relu X -> A", "Relu X -> B", "Mul A,B -> Y"});
  EXPECT_EQ(
      AddGradientOperators(net, {"Y"}),
      (GradientMap{{"Y", "Y_autogen_grad"}, {"A", "A_grad"}, {"B", "B_grad"}, {"X", "X_grad"}}));
  const OperatorDef& sum = *net.op().rbegin();
  EXPECT_EQ(sum.type(), "Sum");
  EXPECT_EQ(sum.input(1), "_X_grad_autosplit_0");
  EXPECT_TRUE(sum.is_gradient_op());
}

TEST(Gradients, AccumulateForABlobUsedSeveralTimes) {
  EXPECT_EQ(Differentiate(Net({"Mul X,X -> S", "Sum S,X,X -> Y"}), {{"Y", "dY"}},
                          {{"X", Pair(3, 4)}, {"dY", Pair(1, 10)}}),
            (Values{{"X", Pair(8, 100)}}));
}

TEST(Gradients, StartFromSeveralBlobsOneOfWhichFeedsTheOther) {
  EXPECT_EQ(Differentiate(Net({"Mul X,W -> A", "Mul A,W -> B"}), {"A", "B"},
                          {{"X", Pair(1, 2)}, {"W", Pair(3, 4)}}),
            (Values{{"X", Pair(12, 20)}, {"W", Pair(7, 18)}}));
}

TEST(Gradients, TellTheVersionsOfAnInPlaceBlobApart) {
  // Y = relu(X - B + B + C) * C
  EXPECT_EQ(Differentiate(Net({"Sub X,B -> X", "Add X,B -> X", "Sum X,C -> X", "Relu X -> X",
                               "Mul X,C -> Y"}),
                          {"Y"}, {{"X", Pair(1, -9)}, {"B", Pair(5, 6)}, {"C", Pair(2, 3)}}),
            (Values{{"X", Pair(2, 0)}, {"B", Pair(0, 0)}, {"C", Pair(5, 0)}}));
}

TEST(Gradients, OfAnInPlaceOperatorAreComputedInPlace) {
  NetDef net = Net({"FC X,W -> H", "Relu H -> H", "FC H,V -> Y"});
  AddGradientOperators(net, {"Y"});
  EXPECT_EQ(net.op(5).type(), "ReluGradient");
  EXPECT_EQ(net.op(5).input(1), net.op(5).output(0));
}

TEST(Gradients, NeverOverwriteABlobOfTheNet) {
  EXPECT_EQ(
      Differentiate(Net({"Mul X,X_grad -> Y"}), {"Y"}, {{"X", Pair(1, 2)}, {"X_grad", Pair(3, 4)}}),
      (Values{{"X", Pair(3, 4)}, {"X_grad", Pair(1, 2)}}));
}

TEST(Gradients, AreZeroForAnOutputThatIsNotUsed) {
  EXPECT_EQ(Differentiate(Net({"Split X -> A,B axis=0"}), {"B"},
                          {{"X", Tensor::Of<double>({2}, {1, 2})}}),
            (Values{{"X", Tensor::Of<double>({2}, {0, 1})}}));
}

TEST(Gradients, SkipWhatTheSeedsDoNotDependOn) {
  EXPECT_EQ(Differentiate(Net({"Dropout X -> aside is_test=1", "ConstantFill Z -> C value=2.0",
                               "Mul X,C -> Y"}),
                          {"Y"}, {{"X", Pair(1, 2)}, {"Z", Pair(0, 0)}}),
            (Values{{"X", Pair(2, 2)}}));
}

testing::AssertionResult Refuses(NetDef net, const char* seed,
                                 const std::vector<std::string>& words) {
  const std::string before = ToText(net);
  auto result = Throws([&] { AddGradientOperators(net, {seed}); }, words);
  EXPECT_EQ(ToText(net), before);
  return result;
}

TEST(Gradients, NeedingAnOverwrittenValueIsAnError) {
  EXPECT_TRUE(Refuses(Net({"Mul X,W -> X"}), "X", {"op 0 (Mul -> X)", "values of 'X'"}));
  EXPECT_TRUE(Refuses(Net({"Relu X -> H", "Add H,B -> H"}), "H",
                      {"op 0 (Relu -> H)", "op 1 (Add) overwrites"}));
  EXPECT_TRUE(Refuses(Net({"Add X,B -> Y", "ReduceSum X -> X"}), "Y",
                      {"shape of 'X'", "op 1 (ReduceSum)"}));
}

TEST(Gradients, GiveAnOperatorTheOutputThatTheyNeed) {
  NetDef net = Net({"Attention X,X,X -> Y alpha=1.5", "Attention X,X,X -> aside",
                    "Attention Y,Y,Y -> Y_support alpha=1.5"});
  for (int pass = 0; pass < 2; ++pass) {
    AddGradientOperators(net, {"Y_support"});
    ASSERT_EQ(net.op(0).output_size(), 2);
    EXPECT_EQ(net.op(0).output(1), "Y_support_0");
    EXPECT_EQ(net.op(1).output_size(), 1);
    EXPECT_EQ(net.op(2).output_size(), 2);
  }
  const Values inputs = {{"X", Random().Values({1, 2, 20, 3}, DType::kFloat32).ToTensor()}};
  EXPECT_EQ(Differentiate(Net({"Attention X,X,X -> Y alpha=2.0"}), {"Y"}, inputs),
            Differentiate(Net({"Attention X,X,X -> Y,S alpha=2.0"}), {"Y"}, inputs));
  EXPECT_TRUE(Refuses(Net({"Sign X -> Q", "Attention Q,X,X -> Y"}), "Y", {"no gradient"}));
}

TEST(Gradients, OtherErrors) {
  EXPECT_TRUE(Refuses(Net({"Relu X -> H", "Sign H -> Y"}), "Y",
                      {"op 1 (Sign -> Y)", "Sign has no gradient"}));
  EXPECT_TRUE(Refuses(Net({"Relu X -> loss"}), "los", {"'los'", "did you mean 'loss'"}));
  EXPECT_TRUE(Refuses(Net({"Concat A,B -> Y"}), "Y", {"split_info"}));
}

// Few names, so that blobs are often shared and overwritten. A net is either refused or right.
TEST(Gradients, OfRandomGraphsMatchFiniteDifferences) {
  const std::vector<std::string> blobs = {"a", "b", "c", "d", "e"};
  Random random;
  const auto any = [&] { return blobs[random.Between(0, 4)]; };
  int accepted = 0;
  for (int round = 0; round < 400; ++round) {
    NetDef net;
    for (int64_t ops = random.Between(1, 7); ops > 0; --ops) {
      const char* type = std::array{"Add", "Sub", "Sum", "Sum", "Mul"}[random.Between(0, 4)];
      const std::array names = {any(), any(), any()};
      *net.add_op() = Op(fmt::format("{} {},{} -> {}", type, names[0], names[1], names[2]));
    }
    // Only inputs are sure to have a single version; each blob starts as a copy of one.
    NetDef whole;
    Values inputs;
    for (const std::string& blob : blobs) {
      *whole.add_op() = Op(fmt::format("Sum in_{0} -> {0}", blob));
      inputs["in_" + blob] = random.Values({}, DType::kFloat64).ToTensor();
    }
    whole.MergeFrom(net);
    const std::string result = net.op().rbegin()->output(0);
    Values gradients;
    if (Throws([&] { gradients = Differentiate(whole, {result}, inputs); }, {"overwrites"}))
      continue;
    ++accepted;

    for (const auto& input : inputs) {
      const auto moved_by = [&](double step) {
        Workspace workspace;
        for (const auto& [name, value] : inputs) workspace.FeedBlob(name, value);
        workspace.FeedBlob(input.first,
                           Tensor::Of<double>({}, {input.second.values<double>()[0] + step}));
        workspace.RunNetOnce(whole);
        return workspace.PeekBlob(result).values<double>()[0];
      };
      const double gradient =
          gradients.contains(input.first) ? gradients[input.first].values<double>()[0] : 0;
      ASSERT_NEAR(gradient, (moved_by(1e-6) - moved_by(-1e-6)) / 2e-6, 1e-6) << input.first << "\n"
                                                                             << ToText(whole);
    }
  }
  EXPECT_GT(accepted, 200);
}

}  // namespace
}  // namespace doppio::test
