// Several callers at once. These also run under TSan.
#include <latch>
#include <thread>

#include "doppio/tests/support/array.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

void AtOnce(int count, const std::function<void(int thread)>& work) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      work(i);
    });
  }
}

Predictor SmallCnn() {
  SetSeed(0);
  Predictor predictor(
      Net({"UniformFill -> w shape=[16,8,3,3]", "UniformFill -> f shape=[4,16]"}),
      Net({"Conv x,w -> a pad=1", "Relu a -> a", "AveragePool a -> b global_pooling=1",
           "FC b,f -> c", "Sparsemax c -> y"}));
  predictor.SetThreads(2);
  return predictor;
}

TEST(Threads, EachWorkspaceIsOnItsOwn) {
  AtOnce(2, [](int thread) {
    Workspace workspace;
    for (int round = 0; round < 100; ++round) {
      workspace.FeedBlob("x", Floats({1, 1}, {static_cast<float>(round)}));
      workspace.CreateNet(
          Net({fmt::format("Scale x -> h scale={}", thread + 2), "MatMul h,x -> y"}),
          /*overwrite=*/true);
      workspace.RunNet("net");
      EXPECT_EQ(workspace.PeekBlob("y").values<float>()[0], round * round * (thread + 2));
      EXPECT_TRUE(IsOperator("Scale"));
    }
  });
}

TEST(Threads, EightShareAPredictor) {
  Random random;
  std::vector<std::pair<Tensor, Tensor>> cases;
  Predictor alone = SmallCnn();
  for (int size = 1; size <= 11; ++size) {
    const Tensor x = random.Values({size % 3 + 1, 8, 2 * size, 24 - size}).ToTensor();
    cases.emplace_back(x, alone.Run({x})[0]);
  }
  Predictor shared = SmallCnn();
  const auto sampler = std::make_shared<Sampler>(3);
  int polls = 0;
  shared.Observe(sampler);
  shared.SetCancelCallback([&] { return ++polls < 0; });
  AtOnce(8, [&](int thread) {
    for (int round = 0; round < 40; ++round) {
      const auto& [x, y] = cases[(thread + round * (thread + 1)) % cases.size()];
      if (round % 9 == thread) {
        EXPECT_TRUE(Throws([&] { shared.Run({Zeros({1, 3, 2, 2})}); }, {"Conv"}));
        // Another set of inputs needs another compilation, while the other threads run.
        const Tensor even = shared.RunByName({{"x", x}, {"f", Zeros({4, 16})}})[0];
        EXPECT_EQ(even.values<float>()[0], 0.25);
        shared.SetThreads(2);
      }
      EXPECT_EQ(shared.Run({x})[0], y);
    }
  });
  EXPECT_GT(polls, 8 * 40);
  EXPECT_FALSE(sampler->profile().operators.empty());
}

// Every call waits inside the net for all the others, which proves that they run at once.
struct TestRendezvous {
  static constexpr std::string_view kName = "TestRendezvous";
  static constexpr std::string_view kDoc = "Waits for the other threads.";
  static inline std::latch* latch = nullptr;

  void Describe(Schema& op) { op.Input("X", kFloat32, "Not read."); }
  int Infer(Specs&) const { return 0; }
  static Kernel Cpu(int, const CpuDevice&) {
    return {"wait", [](const Buffers&) { latch->arrive_and_wait(); }};
  }
};

TEST(Threads, CallsRunAtOnceOverOneCopyOfTheWeights) {
  if (!IsOperator(TestRendezvous::kName)) RegisterOperator<TestRendezvous>();
  std::latch all_inside(8);
  TestRendezvous::latch = &all_inside;
  const size_t before = internal::CurrentMemoryUse().bytes;
  NetDef net = Net({"FC x,w -> y", "TestRendezvous y"});
  net.add_external_output("y");
  Predictor predictor(Net({"ConstantFill -> w shape=[1024,1024] value=1.0"}), net);
  AtOnce(8, [&](int) { EXPECT_EQ(predictor.Run({Zeros({1, 1024})})[0], Zeros({1, 1024})); });
  EXPECT_LT(internal::CurrentMemoryUse().bytes - before, 1024 * 1024 * sizeof(float) * 3 / 2);
}

}  // namespace
}  // namespace doppio::test
