// In a group of one. tests/mpi has real ranks.
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/data_parallel.h"

namespace doppio::test {
namespace {

TEST(Collectives, OneRankGetsItsOwnValues) {
  const Tensor x = Floats({3}, {1, -2, 3});
  Workspace workspace;
  workspace.FeedBlob("x", x, TestDevice());
  workspace.FeedBlob("none", Zeros({0, 2}));
  workspace.RunNetOnce(
      Net({"Negative x -> x", "Negative x -> x", "Allreduce x -> a average=1", "Broadcast a -> a",
           "Barrier", "Allgather a -> b", "StartAverage b first=1", "StartAverage none",
           "FinishAverage -> c,none", "Add c,c -> y"}));
  EXPECT_EQ(workspace.FetchBlob("y"), Floats({3}, {2, -4, 6}));
  EXPECT_EQ(workspace.DeviceOf("c"), TestDevice());
  EXPECT_EQ(workspace.FetchBlob("none"), Zeros({0, 2}));
  EXPECT_EQ(RankCount() + Rank(), 1);
}

TEST(Collectives, BadUsesAreNamed) {
  Workspace workspace;
  workspace.FeedBlob("i", Tensor::Of<int32_t>({}, {1}));
  const auto run = [&](const char* line) {
    return [&, line] { workspace.RunNetOnce(Net({line})); };
  };
  EXPECT_TRUE(Throws(run("Allreduce i -> y average=1"), {"'i' is int32", "float32"}));
  EXPECT_TRUE(Throws(run("Broadcast i -> y root=1"), {"root is 1", "1 ranks"}));
  EXPECT_TRUE(Throws(run("FinishAverage -> y"), {"0 means were started"}));
  for (const char* line : {"Allreduce i -> y status_blob=s", "Broadcast i -> y status_blob=s",
                           "Allgather i -> y status_blob=s", "Barrier status_blob=s"})
    EXPECT_TRUE(Throws(run(line), {"status_blob is not supported"}));
}

std::string Outline(const NetDef& net) {
  std::string text;
  for (const OperatorDef& op : net.op())
    text += op.type() + (op.input().empty() ? " " : "(" + op.input(0) + ") ");
  return text;
}

TEST(DataParallel, EachGradientSetsOffAsSoonAsItIsFinal) {
  NetDef init =
      Net({"XavierFill -> v shape=[2,2]", "XavierFill -> w shape=[2,2]", "ConstantFill -> unused"});
  NetDef net = Net({"FC x,v -> h", "FC h,w -> y"});
  AddGradientOperators(net, {{"y", "dy"}});
  EXPECT_TRUE(Throws([&] { MakeDataParallel(init, net); }, {"optimiser first"}));
  net.MergeFrom(Net({"Print x_grad", "Sub v,v_grad -> v", "Negative w_grad -> step",
                     "Add w,step -> w", "Save v,w db=file"}));
  MakeDataParallel(init, net);
  EXPECT_EQ(Outline(init), "XavierFill XavierFill ConstantFill Broadcast(v) Broadcast(w) ");
  EXPECT_EQ(Outline(net),
            "FC(x) FC(h) FCGradient(h) StartAverage(w_grad) FCGradient(x) StartAverage(v_grad) "
            "FinishAverage Print(x_grad) Sub(v) Negative(w_grad) Add(w) Save(v) ");
  EXPECT_EQ(net.op().rbegin()->arg(1).name(), "rank");
  EXPECT_TRUE(Throws([&] { MakeDataParallel(init, net); }, {"already"}));
}

TEST(DataParallel, FedWeightsAndNoiseInTheUpdatesAreRankZeros) {
  NetDef init;
  NetDef net = Net({"Relu x -> x", "FC x,w -> y"});
  AddGradientOperators(net, {{"y", "dy"}});
  net.MergeFrom(Net({"GaussianFill w -> noise", "Add w_grad,noise -> step", "Sub w,step -> w",
                     "Add seen,y -> seen"}));
  MakeDataParallel(init, net);
  EXPECT_TRUE(Outline(net).starts_with("Broadcast(w) Relu(x) ")) << Outline(net);
  EXPECT_TRUE(
      Outline(net).ends_with("GaussianFill(w) Broadcast(noise) Add(w_grad) Sub(w) Add(seen) "));
}

TEST(DataParallel, AnUpdateInsideTheBackwardPassIsRefused) {
  NetDef init;
  NetDef net =
      Net({"ReluGradient y,dy -> a", "Sub w,a -> w", "ReluGradient y,w -> b", "Sub v,b -> v"});
  EXPECT_TRUE(Throws([&] { MakeDataParallel(init, net); }, {"op 1 (Sub) updates 'w'"}));
}

}  // namespace
}  // namespace doppio::test
