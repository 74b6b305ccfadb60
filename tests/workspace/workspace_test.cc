#include <thread>

#include "doppio/runtime/cpu/threads.h"
#include "doppio/tests/support/operator_case.h"
#include "doppio/workspace/operators.h"

namespace doppio::test {
namespace {

using Names = std::vector<std::string>;

TEST(Workspace, FetchedTensorsAreCopies) {
  Workspace workspace;
  EXPECT_FALSE(workspace.HasBlob("data"));
  workspace.FeedBlob("data", Floats({1}, {-1}));
  const Tensor before = workspace.FetchBlob("data");
  workspace.RunOperatorOnce(Op("Relu data -> data"));
  EXPECT_EQ(before, Floats({1}, {-1}));
  EXPECT_EQ(workspace.FetchBlob("data"), Zeros({1}));
  EXPECT_TRUE(
      Throws([&] { workspace.FetchBlob("dta"); }, {"'dta' does not exist; did you mean 'data'?"}));
  EXPECT_TRUE(Throws([&] { workspace.FeedBlob("data", Tensor()); }, {"holds nothing"}));
}

TEST(Workspace, NetsGoByName) {
  Workspace workspace;
  NetDef net = Net({"ConstantFill -> Y value=1.0"});
  workspace.CreateNet(net);
  EXPECT_TRUE(workspace.HasBlob("Y"));
  EXPECT_TRUE(Throws([&] { workspace.CreateNet(net); }, {"already exists"}));
  EXPECT_TRUE(Throws([&] { workspace.RunNet("nett"); }, {"did you mean 'net'?"}));
  workspace.CreateNet(Net({"ConstantFill -> Y value=2.0"}), /*overwrite=*/true);
  workspace.RunNet("net");
  EXPECT_EQ(workspace.FetchBlob("Y"), Floats({}, {2}));
  net.clear_name();
  EXPECT_TRUE(Throws([&] { workspace.CreateNet(net); }, {"needs a name"}));
}

TEST(Workspace, ABadNetLeavesNoTrace) {
  Workspace workspace;
  NetDef net = Net({"ConstantFill -> conv1", "Relu conv_1 -> Y"});
  EXPECT_TRUE(
      Throws([&] { workspace.RunNetOnce(net); }, {"op 1 (Relu -> Y)", "did you mean 'conv1'?"}));
  net.mutable_op()->RemoveLast();
  net.add_external_output("missing");
  EXPECT_TRUE(Throws([&] { workspace.CreateNet(net); }, {"output blob 'missing'"}));
  EXPECT_EQ(workspace.Blobs(), Names{});
}

TEST(Workspace, AListedInputThatNothingReadsNeedNotExist) {
  NetDef net = Net({"ConstantFill -> Y"});
  net.add_external_input("reader_queue");
  Workspace workspace;
  workspace.RunNetOnce(net);
  EXPECT_EQ(workspace.Blobs(), Names{"Y"});
}

TEST(Workspace, StaysUsableAfterAFailedRun) {
  Workspace workspace;
  workspace.FeedBlob("W", Floats({1, 2}, {1, 2}));
  workspace.FeedBlob("X", Zeros({1, 3}));
  workspace.CreateNet(Net({"FC X,W -> Y"}));
  for (int round = 0; round < 2; ++round) {
    workspace.FeedBlob("X", Zeros({1, 3}));
    EXPECT_TRUE(Throws([&] { workspace.RunNet("net"); }, {"op 0 (FC -> Y)"}));
    workspace.FeedBlob("X", Floats({1, 2}, {3, 4}));
    workspace.RunNet("net");
    EXPECT_EQ(workspace.FetchBlob("Y"), Floats({1, 1}, {11}));
  }
}

TEST(Workspace, AChildSharesItsParentsBlobsAndKeepsItsOwn) {
  auto parent = std::make_unique<Workspace>();
  parent->FeedBlob("W", Floats({}, {2}));
  Workspace child = parent->CreateChild();
  child.RunNetOnce(Net({"Add W,W -> own", "Add own,W -> W"}));
  EXPECT_EQ(parent->Blobs(), Names{"W"});
  EXPECT_EQ(child.Blobs(), (Names{"W", "own"}));
  EXPECT_EQ(parent->FetchBlob("W"), Floats({}, {6}));
  parent.reset();
  EXPECT_EQ(child.FetchBlob("W"), Floats({}, {6}));
}

TEST(Workspace, ChildrenRunOnTheirOwnThreads) {
  Random random;
  Workspace parent;
  parent.FeedBlob("W", random.Values({16, 16, 3, 3}).ToTensor());
  const Tensor x = random.Values({2, 16, 12, 12}).ToTensor();
  const auto run = [&](Workspace workspace, Tensor& result) {
    workspace.SetThreads(1);
    workspace.FeedBlob("X", x);
    for (int i = 0; i < 50; ++i) {
      workspace.CreateNet(Net({"Conv X,W -> H", "Softmax H -> Y"}), /*overwrite=*/true);
      workspace.RunNet("net");
    }
    result = workspace.FetchBlob("Y");
  };
  std::array<Tensor, 3> results;
  std::thread first(run, parent.CreateChild(), std::ref(results[0]));
  std::thread second(run, parent.CreateChild(), std::ref(results[1]));
  first.join();
  second.join();
  run(parent.CreateChild(), results[2]);
  EXPECT_TRUE(results[0] == results[2] && results[1] == results[2]);
}

TEST(InferShapes, NeedsNoDataAndChangesNothing) {
  NetDef net = Net(
      {"Conv X,W -> H stride=2", "Concat H,H -> both,sizes", "ReduceMean both -> Y axes=[2,3]"});
  AddGradientOperators(net, {"Y"});
  Workspace workspace;
  workspace.FeedBlob("W", Zeros({8, 3, 3, 3}));
  const auto specs = workspace.InferShapes(net, {{"X", F32({1000000, 3, 999, 999})}});
  EXPECT_EQ(ToString(specs.at("Y")), "float32[1000000, 16, 1, 1]");
  EXPECT_EQ(ToString(specs.at("sizes")), "int32[2]");
  EXPECT_EQ(specs.at("X_grad").shape, specs.at("X").shape);
  EXPECT_EQ(workspace.Blobs(), Names{"W"});
  EXPECT_TRUE(Throws(
      [&] {
        workspace.InferShapes(net, {{"X", F32({1, 4, 9, 9})}});
      },
      {"op 0", "4 channels"}));
}

TEST(InferShapes, LeavesOutWhatCannotBeKnown) {
  Workspace workspace;
  workspace.FeedBlob("dims", Tensor::Of<int64_t>({1}, {3}));
  workspace.FeedBlob("floats", Zeros({100}));
  const auto specs = workspace.InferShapes(
      Net({"ConstantFill dims -> known input_as_shape=1", "ArgMax floats -> dims",
           "ConstantFill dims -> by_values input_as_shape=1", "Relu missing -> by_input"}));
  EXPECT_EQ(specs.at("known").shape, Shape({3}));
  EXPECT_EQ(specs.size(), 3);
}

// The operator of docs/adding-an-operator.md.
struct Amplify {
  static constexpr std::string_view kName = "Amplify";
  static constexpr std::string_view kDoc = "Y = gain * X.";
  float gain = 1;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.Arg("gain", gain, "The factor.");
  }

  struct Plan {
    int64_t count;
    float gain;
  };

  Plan Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    io.SetOutput(0, x.dtype, x.shape);
    return {x.shape.elements(), gain};
  }

  static double Flops(const Plan& plan) { return static_cast<double>(plan.count); }

  static void Gradient(Backward& g) { g.Emit("Amplify", {g.GradOut(0)}, {g.GradIn(0)}); }

  static Kernel Cpu(const Plan& plan, const CpuDevice&) {
    return {"loop", [plan](const Buffers& io) {
              ParallelFor(plan.count, 1, [&](Share share) {
                for (int64_t i = share.begin; i < share.end; ++i) {
                  io.out<float>(0)[i] = plan.gain * io.in<float>(0)[i];
                }
              });
            }};
  }
};

TEST(Operators, AnApplicationAddsItsOwn) {
  if (!IsOperator("Amplify")) RegisterOperator<Amplify>();
  EXPECT_TRUE(Throws([] { RegisterOperator<Amplify>(); }, {"already registered"}));
  CheckBoth({"Amplify gain=2", {Random().Values({5, 7})}, [](const Arrays& in) {
               Array y = in[0];
               for (double& value : y.values) value *= 2;
               return Arrays{y};
             }});
  EXPECT_EQ(DescribeOperator("Amplify"), R"(## Amplify

Y = gain * X.

Inputs:
- `X` (float32): Any shape.

Outputs:
- `Y` (in place over X): Shaped like X.

Arguments:
- `gain` (float, default 1): The factor.

Devices: cpu.
Differentiable.
)");
}

}  // namespace
}  // namespace doppio::test
