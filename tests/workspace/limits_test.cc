#include "doppio/tests/support/nets.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

TEST(Limits, HugeShapesAreRefused) {
  const std::pair<std::vector<std::string>, std::string> cases[] = {
      {{"ConstantFill -> y shape=[1048576,1048576]"}, "out of memory"},
      {{"ConstantFill -> y shape=[1099511627776] dtype=4"}, "op 0"},
      {{"ConstantFill -> y shape=[4294967296,4294967296]"}, "elements"},
      {{"ConstantFill -> y shape=[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]"}, "16"},
      {{"ConstantFill -> a shape=[1048576,0]", "MatMul a,a -> y trans_b=1"}, "out of memory"}};
  for (const auto& [lines, words] : cases) {
    const NetDef net = Net(lines);
    EXPECT_TRUE(Throws([&] { Workspace().RunNetOnce(net); }, {words}));
    EXPECT_TRUE(Throws([&] { Predictor({}, net).Run({}); }, {words}));
  }
}

TEST(Limits, StringsCountByTheirCharacters) {
  const std::string text(2000, 'a');
  SetMemoryLimit(1 << 20);
  Workspace workspace;
  workspace.FeedBlob("s", Tensor::Of<std::string>({1}, {text}));
  const auto run = [&](const std::vector<std::string>& lines) {
    return [&, lines] { workspace.RunNetOnce(Net(lines)); };
  };
  EXPECT_TRUE(Throws(run({"Tile s -> a tiles=1000 axis=0"}), {"the limit is"}));
  EXPECT_TRUE(Throws(run({"ConstantFill -> a shape=[1000] value=" + text}), {"the limit is"}));
  EXPECT_TRUE(Throws(run({"Tile s -> a tiles=200 axis=0", "Copy a -> b", "Copy a -> c"}),
                     {"op 2", "the limit is"}));
  workspace.ClearBlob("b");
  run({"Copy a -> c"})();
  SetMemoryLimit(0);
}

TEST(Limits, NetsThatWereNestedByHand) {
  NetDef net;
  net.set_name("net");
  std::vector<Argument*> levels;
  for (NetDef* inner = &net; levels.size() < 100000; inner = levels.back()->mutable_n()) {
    OperatorDef& op = *inner->add_op() = Op("If c");
    levels.emplace_back(op.add_arg())->set_name("then_net");
  }
  Workspace workspace;
  workspace.FeedBlob("c", Tensor::Of<bool>({}, {true}));
  EXPECT_TRUE(Throws([&] { workspace.CreateNet(net); }, {"nested"}));
  EXPECT_TRUE(Throws([&] { workspace.RunOperatorOnce(net.op(0)); }, {"nested"}));
  EXPECT_TRUE(Throws([&] { workspace.InferShapes(net); }, {"nested"}));
  EXPECT_TRUE(Throws([&] { Predictor({}, net); }, {"nested"}));
  EXPECT_TRUE(Throws([&] { AddGradientOperators(net, {"c"}); }, {"nested"}));
  // From the inside, since protobuf destroys messages by recursion.
  for (; !levels.empty(); levels.pop_back()) delete levels.back()->release_n();
}

// The limit rises in small steps, so that each allocation of the run fails in its turn.
void FailEachAllocation(const std::function<Tensor()>& run, const Tensor& expected) {
  int failures = 0;
  for (size_t limit = 1;; limit += 2048, ++failures) {
    SetMemoryLimit(limit);
    try {
      EXPECT_EQ(run(), expected);
      break;
    } catch (const Error& error) {
      ASSERT_NE(std::strstr(error.what(), "the limit is"), nullptr) << error.what();
    }
  }
  SetMemoryLimit(0);
  EXPECT_GT(failures, 10);
}

TEST(Limits, AFailedAllocationLeavesAllUsable) {
  NetDef init = Net({"UniformFill -> w shape=[16,16,3,3]", "UniformFill -> f shape=[8,1024]"});
  init.mutable_device_option()->set_random_seed(0);
  const NetDef net =
      Net({"Conv x,w -> a pad=1", "Transpose a -> a", "Flatten a -> a axis=0", "FC a,f -> y"});
  const Tensor x = Floats({1, 16, 8, 8}, std::vector<float>(1024, 1));
  Workspace workspaces[2];
  for (Workspace& workspace : workspaces) {
    workspace.RunNetOnce(init);
    workspace.CreateBlob("x");
    workspace.CreateNet(net);
  }
  const auto run = [&](Workspace& workspace) {
    workspace.FeedBlob("x", x);
    workspace.RunNet("net");
    return workspace.FetchBlob("y");
  };
  FailEachAllocation([&] { return run(workspaces[0]); }, run(workspaces[1]));

  Predictor predictor(init, net);
  const Tensor expected = Predictor(init, net).Run({x})[0];
  FailEachAllocation([&] { return predictor.Run({x})[0]; }, expected);
}

TEST(Limits, NamesNeedNotBeAscii) {
  Workspace workspace;
  workspace.FeedBlob("größe/入力", Floats({1}, {-2}));
  const NetDef net = ParseNet("op\t{\ttype: 'Abs' input: 'größe/入力' output: '😀' }  # é\n");
  workspace.RunNetOnce(ParseNet(ToText(net)));
  EXPECT_EQ(workspace.FetchBlob("😀"), Floats({1}, {2}));
}

}  // namespace
}  // namespace doppio::test
