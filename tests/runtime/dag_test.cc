#include <nlohmann/json.hpp>
#include <thread>

#include "doppio/tests/support/array.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/operators.h"

namespace doppio::test {
namespace {

NetDef DagOf(const std::vector<std::string>& lines, const char* type = "dag") {
  NetDef net = Net(lines);
  net.set_type(type);
  return net;
}

// Few names, so that they are overwritten all the time. Every kernel gives the same bits on any
// number of threads.
NetDef RandomDag(Random& random, int blobs) {
  const auto blob = [&] { return fmt::format("b{}", random.Between(0, blobs - 1)); };
  std::vector<std::string> lines;
  for (int64_t count = random.Between(2, 60); count > 0; --count) {
    const std::string a = blob();
    const std::string b = blob();
    const std::string y = blob();
    const std::string choices[] = {fmt::format("Sub {},{} -> {}", a, b, y),
                                   fmt::format("Sum {},{},{} -> {}", a, b, y, y),
                                   fmt::format("Sin {} -> {}", a, y),
                                   fmt::format("Transpose {} -> {}", a, y),
                                   fmt::format("Entmax15 {} -> {} axis=0", a, y),
                                   fmt::format("UniformFill {} -> {}", a, y)};
    lines.push_back(choices[random.Between(0, std::ssize(choices) - 1)]);
    if (random.Between(0, 30) == 0) lines.emplace_back("If yes");
  }
  NetDef net = Net(lines);
  for (OperatorDef& op : *net.mutable_op()) {
    if (op.type() != "If") continue;
    Argument& branch = *op.add_arg();
    branch.set_name("then_net");
    *branch.mutable_n() = Net({"Negative b0 -> b1"});
  }
  return net;
}

TEST(Dag, RandomGraphsGiveWhatTheyDoInSequence) {
  Random random;
  for (int round = 0; round < 100 && !HasFailure(); ++round) {
    const int blobs = static_cast<int>(random.Between(2, 20));
    NetDef net = RandomDag(random, blobs);
    SCOPED_TRACE(ToText(net));
    Workspace workspaces[2];
    for (Workspace& workspace : workspaces) {
      workspace.SetThreads(2 + round % 3);
      workspace.SetSeed(0);
      workspace.FeedBlob("yes", Tensor::Of<bool>({}, {true}));
      for (int i = 0; i < blobs; ++i) workspace.CreateBlob(fmt::format("b{}", i));
      workspace.CreateNet(net);
      net.set_type(round % 2 == 0 ? "dag" : "async_scheduling");
    }
    for (const int64_t size : {3, 3, 40, 0, 17}) {
      for (int i = 0; i < blobs; ++i) {
        const Tensor value = random.Values({size, size}).ToTensor();
        for (Workspace& workspace : workspaces) workspace.FeedBlob(fmt::format("b{}", i), value);
      }
      for (Workspace& workspace : workspaces) workspace.RunNet("net");
      for (const std::string& name : workspaces[0].Blobs())
        EXPECT_EQ(workspaces[1].PeekBlob(name), workspaces[0].PeekBlob(name)) << name;
    }
  }
}

// Y is how many of its kind have started, once `until` have or its patience has run out.
struct TestArrive {
  static constexpr std::string_view kName = "TestArrive";
  static constexpr std::string_view kDoc = "Waits for company.";
  static inline std::atomic<int> arrived = 0;
  int64_t until = 0;
  int64_t patience_ms = 20'000;

  void Describe(Schema& op) {
    op.Output("Y", "The count.");
    op.Arg("until", until, "The count to wait for.");
    op.Arg("patience_ms", patience_ms, "For how long.");
  }
  TestArrive Infer(Specs& io) const {
    io.SetOutput(0, DType::kInt32, {});
    return *this;
  }
  static Kernel Cpu(const TestArrive& plan, const CpuDevice&) {
    return {"wait", [plan](const Buffers& io) {
              ++arrived;
              for (int64_t ms = 0; arrived < plan.until && ms < plan.patience_ms; ++ms)
                std::this_thread::sleep_for(std::chrono::milliseconds(1));
              *io.out<int32_t>(0) = arrived;
            }};
  }
};

// What the blob "a" has seen.
int Company(const NetDef& net, int threads) {
  if (!IsOperator(TestArrive::kName)) RegisterOperator<TestArrive>();
  TestArrive::arrived = 0;
  Workspace workspace;
  workspace.SetThreads(threads);
  workspace.RunNetOnce(net);
  return workspace.PeekBlob("a").values<int32_t>()[0];
}

TEST(Dag, BranchesRunAtOnceOnNoMoreThreadsThanThereAre) {
  const auto three = [](int patience_ms, int workers) {
    std::vector<std::string> lines;
    for (const char* name : {"a", "b", "c"})
      lines.push_back(fmt::format("TestArrive -> {} until=3 patience_ms={}", name, patience_ms));
    NetDef net = DagOf(lines);
    net.set_num_workers(workers);
    return net;
  };
  EXPECT_EQ(Company(three(20'000, 3), 3), 3);
  EXPECT_EQ(Company(three(20'000, 0), 4), 3);
  EXPECT_EQ(Company(three(20, 1), 3), 1);
  EXPECT_EQ(Company(three(20, 3), 1), 1);
}

TEST(Dag, AControlInputIsWaitedFor) {
  NetDef net =
      DagOf({"TestArrive -> a until=2 patience_ms=30", "ConstantFill -> c", "TestArrive -> b"});
  net.mutable_op(2)->add_control_input("a");
  EXPECT_EQ(Company(net, 2), 1);
}

TEST(Dag, AnErrorNamesItsOperatorAndLeavesTheNetUsable) {
  Workspace workspace;
  workspace.SetThreads(3);
  workspace.FeedBlob("x", Floats({2}, {5, 6}));
  workspace.CreateBlob("i");
  workspace.CreateNet(DagOf({"Negative x -> a", "Gather x,i -> b", "Abs a -> c", "Add b,c -> y"}));
  for (int round = 0; round < 20; ++round) {
    // One is found while it runs, and the other from the shapes.
    workspace.FeedBlob("i", round % 2 == 0 ? Tensor::Of<int32_t>({1}, {2}) : Zeros({1}));
    EXPECT_TRUE(Throws([&] { workspace.RunNet("net"); }, {"op 1 (Gather -> b)"}));
    workspace.FeedBlob("i", Tensor::Of<int32_t>({1}, {1}));
    workspace.RunNet("net");
    EXPECT_EQ(workspace.PeekBlob("y"), Floats({2}, {11, 12}));
  }
  workspace.SetCancelCallback([caller = std::this_thread::get_id()] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return true;
  });
  EXPECT_THROW(workspace.RunNet("net"), Cancelled);
}

TEST(Dag, TheProfileHasTheCriticalPathAndALaneForEachWorker) {
  Company(DagOf({"TestArrive -> a"}), 1);
  Workspace workspace;
  workspace.SetThreads(2);
  workspace.CreateNet(DagOf({"TestArrive -> a until=2", "TestArrive -> b until=2", "Copy b -> c",
                             "TestArrive -> b until=9 patience_ms=100", "Add a,b -> y"}));
  const Profile profile = workspace.BenchmarkNet(
      "net", {.warmup = 0,
              .iterations = 3,
              .before_run = [](BenchmarkOptions::Phase, int64_t) { TestArrive::arrived = 0; },
              .roofline = false});
  ASSERT_TRUE(profile.schedule);
  EXPECT_EQ(profile.schedule->workers, 2);
  EXPECT_EQ(profile.schedule->critical_path, (std::vector{1, 2, 3, 4}));
  EXPECT_EQ(ProfileFromJson(ToJson(profile)).schedule->critical_path, (std::vector{1, 2, 3, 4}));
  EXPECT_NE(ToText(profile).find("through 4 operators: 1 2 3 4"), std::string::npos);

  std::set<int> lanes;
  const auto trace = nlohmann::json::parse(ToTrace(profile));
  for (const auto& event : trace["traceEvents"]) {
    if (event.value("cat", "") == "TestArrive") lanes.insert(event["tid"].get<int>());
  }
  EXPECT_EQ(lanes, (std::set{1, 2}));
}

TEST(Dag, SmallAndLargeOperatorsTakeTurns) {
  const std::vector<std::string> lines = {"UniformFill -> x shape=[2,16,64,64]",
                                          "UniformFill -> w shape=[16,16,3,3]",
                                          "UniformFill -> s shape=[8,8]",
                                          "Conv x,w -> a pad=1",
                                          "MatMul s,s -> t",
                                          "Relu x -> x",
                                          "Conv w,w -> v",
                                          "Add a,x -> a",
                                          "ReduceMean t -> t keepdims=0",
                                          "ReduceMean v -> v keepdims=0",
                                          "Mul a,t -> a",
                                          "Add a,v -> y"};
  Workspace workspaces[2];
  for (Workspace& workspace : workspaces) workspace.SetThreads(3);
  for (Workspace& workspace : workspaces) workspace.SetSeed(0);
  workspaces[0].RunNetOnce(Net(lines));
  workspaces[1].RunNetOnce(DagOf(lines));
  ExpectNear(workspaces[1].PeekBlob("y"), Array(workspaces[0].PeekBlob("y")));
}

}  // namespace
}  // namespace doppio::test
