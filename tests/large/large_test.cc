// What takes gigabytes or minutes: scripts/test --large
#include <malloc.h>

#include "doppio/base/files.h"
#include "doppio/tests/support/folder.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

TEST(Large, AnInitNetOf110Megabytes) {
  constexpr int kValues = 22'000'000;
  NetDef net = Net({"ConstantFill -> first shape=[1]", "GivenTensorFill -> w shape=[22000000]"});
  Argument& values = *net.mutable_op(1)->add_arg();
  values.set_name("values");
  for (int i = 0; i < kValues; ++i) values.add_floats(static_cast<float>(i % 1000));
  const std::string bytes = net.SerializeAsString();
  const Folder folder;
  internal::WriteFile(folder / "whole", bytes);
  internal::WriteFile(folder / "half", bytes.substr(0, bytes.size() / 2));

  Workspace workspace;
  EXPECT_TRUE(Throws([&] { workspace.RunNetOnce(ReadNet(folder / "half")); }, {"cut short"}));
  EXPECT_TRUE(workspace.Blobs().empty());
  workspace.RunNetOnce(ReadNet(folder / "whole"));
  EXPECT_EQ(workspace.PeekBlob("w").values<float>()[kValues - 1], 999);
}

TEST(Large, SavingOneTensorOfTwoAndAHalfGigabytes) {
  Workspace workspace;
  workspace.RunNetOnce(Net({"UniformFill -> w shape=[25000,25000]"}));
  for (const std::string format : {"minidb", "safetensors"}) {
    const Folder folder;
    workspace.SetRootFolder(folder.path());
    workspace.RunNetOnce(Net({"Save w db=file db_type=" + format}));
    Workspace other;
    other.SetRootFolder(folder.path());
    other.RunNetOnce(Net({"Load -> w db=file db_type=" + format}));
    EXPECT_TRUE(other.PeekBlob("w") == workspace.PeekBlob("w"));
  }
}

TEST(Large, OverTwoBillionElements) {
  constexpr int64_t kRows = (1 << 21) + 3;
  constexpr int64_t kCount = kRows * 1024;
  Workspace workspace;
  workspace.FeedBlob("row", Floats({1024}, std::vector<float>(1024, 1)));
  workspace.FeedBlob("last", Tensor::Of<int64_t>({1}, {kRows - 1}));
  workspace.RunNetOnce(Net({fmt::format("ConstantFill -> x shape=[{},1024] value=-3.0", kRows),
                            "Abs x -> x", "Add x,row -> x", "ReduceSum x -> total keepdims=0",
                            "ReduceMean x -> columns axes=[0] keepdims=0", "Gather x,last -> tail",
                            "FC x,tail -> products", "Cast x -> bytes to=6"}));
  EXPECT_EQ(workspace.PeekBlob("total"), Floats({}, {4.0F * kCount}));
  EXPECT_EQ(workspace.PeekBlob("columns"), Floats({1024}, std::vector<float>(1024, 4)));
  EXPECT_EQ(std::ranges::count(workspace.PeekBlob("products").values<float>(), 16 * 1024), kRows);
  EXPECT_EQ(std::ranges::count(workspace.PeekBlob("bytes").values<uint8_t>(), 4), kCount);
}

size_t HeapInUse() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

TEST(Large, AMillionRunsWithShapesThatKeepChangingLeaveMemoryFlat) {
  const NetDef init = Net({"UniformFill -> w shape=[8,2,3,3]", "UniformFill -> f shape=[4,8]"});
  const NetDef net = Net({"Conv x,w -> a pad=1", "Relu a -> a",
                          "AveragePool a -> b global_pooling=1", "FC b,f -> c", "Softmax c -> y"});
  Predictor predictor(init, net);
  predictor.SetThreads(1);
  Workspace workspace;
  workspace.SetThreads(1);
  workspace.RunNetOnce(init);
  workspace.CreateBlob("x");
  workspace.CreateNet(net);

  size_t settled = 0;
  for (int run = 0; run < 1'000'000; ++run) {
    // The 19,499 shapes come round in turn, which defeats every cache.
    const Tensor x = Zeros({run % 17 + 1, 2, run % 31 + 1, run % 37 + 1});
    ASSERT_EQ(predictor.Run({x})[0].values<float>()[0], 0.25);
    if (run % 10 == 0) {
      workspace.FeedBlob("x", x);
      workspace.RunNet("net");
    }
    if (run == 200'000) settled = HeapInUse();
  }
  std::printf("The heap went from %zu to %zu bytes.\n", settled, HeapInUse());
  EXPECT_LT(HeapInUse(), settled + (1 << 20));
}

}  // namespace
}  // namespace doppio::test
