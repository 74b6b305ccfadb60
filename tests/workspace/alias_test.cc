// Alias shares memory, but must give the results of Copy whatever happens to either blob.
#include <numeric>
#include <random>

#include "doppio/tests/support/nets.h"
#include "doppio/workspace/function.h"

namespace doppio::test {
namespace {

constexpr int64_t kShareable = 3000;  // Small tensors are copied.

Tensor CountingFrom(float first, int64_t count = kShareable) {
  Tensor tensor = Zeros({count});
  std::iota(tensor.values<float>().begin(), tensor.values<float>().end(), first);
  return tensor;
}

const void* AddressOf(const Workspace& workspace, const std::string& name) {
  return workspace.PeekBlob(name, TestDevice()).data();
}

TEST(Alias, SharesMemoryUntilEitherBlobIsWritten) {
  Workspace workspace;
  workspace.FeedBlob("a", CountingFrom(0), TestDevice());
  workspace.RunNetOnce(Net({"Alias a -> b", "Alias b -> c", "Alias c -> d", "Alias d -> d"}));
  EXPECT_EQ(AddressOf(workspace, "d"), AddressOf(workspace, "a"));

  const Tensor& peeked = workspace.PeekBlob("d", TestDevice());
  workspace.FeedBlob("a", CountingFrom(5), TestDevice());
  workspace.RunNetOnce(Net({"ConstantFill -> one value=1.0", "Add b,one -> b"}));
  workspace.ClearBlob("c");
  EXPECT_EQ(workspace.FetchBlob("a"), CountingFrom(5));
  EXPECT_EQ(workspace.FetchBlob("b"), CountingFrom(1));
  EXPECT_EQ(peeked, CountingFrom(0));
}

TEST(Alias, ASteadyRunNeitherCopiesNorAllocates) {
  Workspace workspace;
  workspace.FeedBlob("x", CountingFrom(0), TestDevice());
  workspace.CreateNet(Net({"Relu x -> a", "Alias a -> b", "Alias a -> c", "Alias a -> d",
                           "Negative c -> c", "Alias x -> y"}));
  uint64_t allocations = 0;
  for (int run = 0; run < 8; ++run) {
    if (run == 4) allocations = internal::CurrentMemoryUse().allocations;
    const Tensor x = CountingFrom(static_cast<float>(run));
    workspace.FeedBlob("x", x, TestDevice());
    workspace.RunNet("net");
    EXPECT_EQ(AddressOf(workspace, "b"), AddressOf(workspace, "a"));
    EXPECT_EQ(AddressOf(workspace, "y"), AddressOf(workspace, "x"));
  }
  EXPECT_EQ(internal::CurrentMemoryUse().allocations - allocations, 4);  // The test's own x.
  EXPECT_EQ(workspace.FetchBlob("d"), CountingFrom(7));
  const Profile profile =
      workspace.BenchmarkNet("net", {.warmup = 0, .iterations = 1, .roofline = false});
  EXPECT_EQ(profile.operators[1].bytes, 0);
}

TEST(Alias, NeverSharesTheApplicationsMemory) {
  Workspace workspace;
  Tensor input = CountingFrom(0).To(TestDevice());
  Tensor output = Zeros({kShareable}).To(TestDevice());
  workspace.BindBlob("in", MutableTensorView(input));
  workspace.BindBlob("out", MutableTensorView(output));
  workspace.RunNetOnce(Net({"Alias in -> a", "Alias a -> out"}));
  EXPECT_EQ(output, CountingFrom(0));
  input = output = CountingFrom(9).To(TestDevice());
  EXPECT_EQ(workspace.FetchBlob("a"), CountingFrom(0));
}

TEST(Alias, TheResultsOfAFunctionShareNothing) {
  internal::Function function(Net({"Relu x -> a", "Alias a -> b"}), {"x"}, {"a", "b"},
                              TestDevice());
  const Tensor x = CountingFrom(0).To(TestDevice());
  const std::vector<Tensor> results = function.Call(std::array{TensorView(x)});
  EXPECT_NE(results[0].data(), results[1].data());
  EXPECT_EQ(results[0], x);
  EXPECT_EQ(results[1], x);
}

// Two workspaces go through the same random operators and calls, one with Copy for Alias.
TEST(Alias, AgreesWithCopyInRandomNets) {
  std::mt19937 random(1);
  const auto any_blob = [&] { return std::string(1, static_cast<char>('a' + random() % 5)); };
  constexpr const char* kOperators[] = {
      "Alias {0} -> {1}",     "Alias {0} -> {1}",
      "Alias {0} -> {1}",     "Negative {0} -> {0}",
      "Negative {0} -> {1}",  "Scale {0} -> {1} scale=0.5",
      "Allreduce {0} -> {1}", "Reshape {0} -> {0},old shape=[2,-1]",
      "Transpose {0} -> {0}", "BitmaskCompress {0} -> {1},mask,offsets,dims"};
  for (int trial = 0; trial < 60; ++trial) {
    std::vector<std::string> lines;
    for (int i = 0; i < 12; ++i) {
      const size_t kinds = std::size(kOperators) - (trial % 3 == 0 ? 0 : 4);
      lines.push_back(
          fmt::format(fmt::runtime(kOperators[random() % kinds]), any_blob(), any_blob()));
    }
    NetDef net = Net(lines);
    if (trial % 2 == 1) net.set_type("dag");
    std::array<Workspace, 2> workspaces;
    for (Workspace& workspace : workspaces) {
      workspace.SetThreads(3);
      for (const char* name : {"a", "b", "c", "d", "e"})
        workspace.FeedBlob(name, CountingFrom(*name), TestDevice());
      workspace.CreateNet(net);
      for (OperatorDef& op : *net.mutable_op()) {
        if (op.type() == "Alias") op.set_type("Copy");
      }
    }
    for (int run = 0; run < 6; ++run) {
      const std::string fed = any_blob();
      const Tensor value = CountingFrom(static_cast<float>(run + 1), kShareable + 2 * (run / 4));
      const Device device = run % 3 == 0 ? Device() : TestDevice();
      for (Workspace& workspace : workspaces) {
        if (run % 2 == 1) workspace.FeedBlob(fed, value, device);
        workspace.RunNet("net");
      }
      for (const std::string& name : workspaces[0].Blobs())
        ASSERT_EQ(workspaces[0].FetchBlob(name), workspaces[1].FetchBlob(name)) << trial << name;
    }
  }
}

}  // namespace
}  // namespace doppio::test
