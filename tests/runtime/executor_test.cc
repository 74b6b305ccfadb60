#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/tests/support/array.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/operators.h"

namespace doppio::test {
namespace {

using Names = std::vector<std::string>;

// Counts what the executor asks of it. Its output is the thread count that it ran with.
struct Probe {
  static constexpr std::string_view kName = "TestProbe";
  static constexpr std::string_view kDoc = "Watches the executor.";
  static inline int prepared = 0;
  static inline int packed = 0;

  static void Describe(Schema& op) {
    op.Input("X", kFloat32, "");
    op.Output("threads", "");
  }
  static int Infer(Specs& io) {
    io.SetOutput(0, DType::kInt32, {});
    return 0;
  }
  static Kernel Cpu(int, const CpuDevice&) {
    ++prepared;
    return {"probe",
            [](const Buffers& io) { *io.out<int32_t>(0) = internal::ScopedThreads(0).count(); }, 0,
            Kernel::Packing{0, 64, [](const Buffers&) { ++packed; }}};
  }
};

class Executor : public testing::Test {
 protected:
  void SetUp() override {
    if (!IsOperator(Probe::kName)) RegisterOperator<Probe>();
    Probe::prepared = Probe::packed = 0;
    workspace_.FeedBlob("X", Zeros({1}));
    workspace_.CreateNet(Net({"TestProbe X -> threads"}));
  }

  void RunWith(int64_t size) {
    workspace_.FeedBlob("X", Zeros({size}));
    workspace_.RunNet("net");
  }

  Workspace workspace_;
};

TEST_F(Executor, PreparesOnceForEachShapeAndKeepsOnlyRecentOnes) {
  for (const int64_t size : {1, 2, 1, 2, 1}) RunWith(size);
  EXPECT_EQ(Probe::prepared, 2);
  for (int64_t size = 3; size <= 20; ++size) RunWith(size);
  RunWith(1);
  EXPECT_EQ(Probe::prepared, 21);
}

TEST_F(Executor, PacksOnlyAfterAWrite) {
  workspace_.RunNet("net");
  workspace_.RunNet("net");
  EXPECT_EQ(Probe::packed, 1);
  RunWith(1);
  EXPECT_EQ(Probe::packed, 2);
}

TEST_F(Executor, ABenchmarkOfGradientsPacksAtEveryRun) {
  const BenchmarkOptions options = {.warmup = 1, .iterations = 3, .per_operator = false};
  workspace_.BenchmarkNet("net", options);
  EXPECT_EQ(Probe::packed, 1);
  workspace_.CreateNet(Net({"TestProbe X -> threads", "ReluGradient X,X -> dX"}), true);
  workspace_.BenchmarkNet("net", options);
  EXPECT_EQ(Probe::packed, 1 + 4);
}

TEST_F(Executor, SetsTheThreadCountOnlyForTheRun) {
  const int hosts = internal::ScopedThreads(0).count();
  workspace_.SetThreads(hosts + 1);
  workspace_.RunNet("net");
  EXPECT_EQ(workspace_.FetchBlob("threads").values<int32_t>()[0], hosts + 1);
  EXPECT_TRUE(Throws([&] { workspace_.RunOperatorOnce(Op("Softmax X -> Y")); }, {}));
  EXPECT_EQ(internal::ScopedThreads(0).count(), hosts);
  EXPECT_TRUE(Throws([&] { workspace_.SetThreads(-1); }, {"thread count"}));
}

TEST_F(Executor, CanBeCancelledBetweenOperators) {
  workspace_.SetCancelCallback([polls = 0]() mutable { return ++polls == 2; });
  EXPECT_THROW(workspace_.RunNetOnce(Net({"Relu X -> first", "Relu X -> second"})), Cancelled);
  EXPECT_EQ(workspace_.FetchBlob("first"), Zeros({1}));
  EXPECT_TRUE(Throws([&] { workspace_.FetchBlob("second"); }, {"no value yet"}));
}

TEST_F(Executor, FollowsValuesThatDecideAShape) {
  workspace_.FeedBlob("dims", Tensor::Of<int32_t>({1}, {0}));
  workspace_.CreateNet(Net({"ConstantFill dims -> Y input_as_shape=1"}), true);
  for (const int32_t size : {2, 5, 2}) {
    workspace_.FeedBlob("dims", Tensor::Of<int32_t>({1}, {size}));
    workspace_.RunNet("net");
    EXPECT_EQ(workspace_.FetchBlob("Y"), Zeros({size}));
  }
}

TEST_F(Executor, RunsDagNetsAndCpuDevicesButNoAbsentOnes) {
  NetDef net = Net({"Relu X -> Y"});
  net.set_type("dag");
  net.mutable_device_option()->set_device_type(PROTO_IDEEP);
  workspace_.RunNetOnce(net);
  EXPECT_EQ(workspace_.FetchBlob("Y"), Zeros({1}));
  net.mutable_device_option()->set_device_type(PROTO_CUDA);
  net.mutable_device_option()->set_device_id(99);
  EXPECT_TRUE(Throws([&] { workspace_.RunNetOnce(net); },
                     {"op 0 (Relu -> Y)", "CUDA device 99", "--device=cpu"}));
  net.mutable_op(0)->mutable_device_option()->set_device_type(PROTO_OPENGL);
  EXPECT_TRUE(Throws([&] { workspace_.RunNetOnce(net); }, {"device_type 3"}));
}

TEST(SteadyState, AllocatesNoTensorMemory) {
  NetDef net = Net({"Conv X,W -> conv pad=1", "Relu conv -> conv", "MaxPool conv -> pool kernel=2",
                    "Mul pool,gain -> scaled", "Concat scaled,pool -> both,sizes", "FC both,V -> Y",
                    "Softmax Y -> prob"});
  AddGradientOperators(net, {"prob"});
  // One blob at two shapes, and an operator that is staged through a copy.
  for (const char* line : {"Relu X -> reused", "ReduceSum reused -> reused"})
    *net.add_op() = Op(line);

  Random random;
  Workspace workspace;
  const Tensor x = random.Values({2, 16, 9, 9}).ToTensor();
  workspace.FeedBlob("X", x);
  workspace.FeedBlob("W", random.Values({16, 16, 3, 3}).ToTensor());
  workspace.FeedBlob("gain", random.Values({16, 1, 1}).ToTensor());
  workspace.FeedBlob("V", random.Values({5, 32, 8, 8}).ToTensor());
  workspace.CreateNet(net);
  workspace.RunNet("net");
  const Tensor first = workspace.FetchBlob("W_grad");

  const uint64_t allocations = internal::CurrentMemoryUse().allocations;
  for (int run = 0; run < 3; ++run) {
    workspace.FeedBlob("X", x);
    workspace.RunNet("net");
  }
  EXPECT_EQ(internal::CurrentMemoryUse().allocations, allocations);
  EXPECT_TRUE(workspace.PeekBlob("W_grad") == first);
}

TEST(ParallelFor, CoversTheRangeOnceAndKeepsSmallWorkOnTheCaller) {
  const internal::ScopedThreads threads(3);
  std::vector<int> worker_of(7, -1);
  const auto mark = [&](Share share) {
    for (int64_t i = share.begin; i < share.end; ++i) worker_of[i] += 1 + share.worker;
  };
  ParallelFor(7, 1 << 20, mark);
  EXPECT_EQ(worker_of, (std::vector{0, 0, 0, 1, 1, 2, 2}));
  worker_of.assign(7, -1);
  ParallelFor(7, 100, mark);
  EXPECT_EQ(worker_of, std::vector(7, 0));
}

TEST(Dataflow, InputsAndOutputs) {
  const NetDef net = Net({"Add a,b -> c", "Relu c -> c", "Split c -> a,d", "Relu d -> e"});
  EXPECT_EQ(internal::FreeInputs(net), (Names{"a", "b"}));
  EXPECT_EQ(internal::OverwrittenInputs(net), Names{"a"});
  EXPECT_EQ(internal::UnreadOutputs(net), (Names{"a", "e"}));
}

}  // namespace
}  // namespace doppio::test
