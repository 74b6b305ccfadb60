// Queues and counters between the threads of a plan, and loops and waits that are cancelled.
#include <thread>

#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

class Queues : public testing::Test {
 protected:
  void Run(const std::vector<std::string>& lines) { workspace_.RunNetOnce(Net(lines)); }

  // Makes `step` run a net of these operators.
  ExecutionStep& Runs(ExecutionStep& step, const std::vector<std::string>& lines) {
    NetDef& net = *plan_.add_network() = Net(lines);
    net.set_name(fmt::format("net{}", plan_.network_size()));
    step.add_network(net.name());
    return step;
  }

  ExecutionStep& Concurrent() {
    ExecutionStep& step = *plan_.add_execution_step();
    step.set_concurrent_substeps(true);
    return step;
  }

  Workspace workspace_;
  PlanDef plan_;
};

TEST_F(Queues, NoRecordIsLostOrTornBetweenThreads) {
  constexpr int kProducers = 3;
  constexpr int kEach = 60;
  Run({"CreateBlobsQueue -> q capacity=2 num_blobs=2", "CreateCounter -> made",
       "ConstantFill -> zeros shape=[3000]", "ConstantFill -> sum shape=[3000]"});
  ExecutionStep& both = Concurrent();
  ExecutionStep& producing = *both.add_substep();
  ExecutionStep& producers = *producing.add_substep();
  producers.set_num_concurrent_instances(kProducers);
  // They all use the same blobs, which one overwrites while another waits.
  Runs(*producers.add_substep(),
       {"CountUp made -> i", "Cast i -> f to=1", "Add zeros,f -> x", "EnqueueBlobs q,x,f -> x,f"})
      .set_num_iter(kEach);
  Runs(*producing.add_substep(), {"CloseBlobsQueue q"});
  ExecutionStep& consumer = *both.add_substep();
  consumer.set_should_stop_blob("closed");
  Runs(consumer, {"SafeDequeueBlobs q -> y,g,closed"});
  Runs(consumer, {"EQ y,g -> whole", "Assert whole", "Add y,sum -> y", "Copy y -> sum"});
  workspace_.RunPlan(plan_);
  constexpr int kCount = kProducers * kEach;
  EXPECT_EQ(workspace_.FetchBlob("sum"),
            Floats({3000}, std::vector(3000, kCount * (kCount - 1) / 2.0F)));
}

TEST_F(Queues, AFailureElsewhereInThePlanEndsAWait) {
  Run({"CreateBlobsQueue -> q"});
  ExecutionStep& both = Concurrent();
  Runs(*both.add_substep(), {"DequeueBlobs q -> y"});
  ExecutionStep& failing = Runs(*both.add_substep(), {"Fail message=elsewhere"});
  EXPECT_TRUE(Throws([&] { workspace_.RunPlan(plan_); }, {"net2", "elsewhere"}));
  both.set_concurrent_substeps(false);
  failing.set_run_every_ms(5);
  EXPECT_TRUE(Throws([&] { workspace_.RunPlan(plan_); }, {"net2", "elsewhere"}));
}

TEST_F(Queues, WorkspacesOnTwoThreadsShareOne) {
  Run({"CreateBlobsQueue -> q"});
  Workspace other;
  other.FeedBlob("q", workspace_.FetchBlob("q"));
  const std::jthread producer([&] {
    for (const float value : {1.0F, 2.0F, 3.0F}) {
      other.FeedBlob("x", Floats({1, 2}, {value, -value}));
      other.RunNetOnce(Net({"EnqueueBlobs q,x -> x"}));
    }
    other.RunNetOnce(Net({"CloseBlobsQueue q"}));
  });
  Run({"SafeDequeueBlobs q -> y,closed num_records=2"});
  EXPECT_EQ(workspace_.FetchBlob("y"), Floats({2, 2}, {1, -1, 2, -2}));
  for (const bool closed : {false, true}) {
    Run({"SafeDequeueBlobs q -> y,closed num_records=2"});
    EXPECT_EQ(workspace_.FetchBlob("y"), Floats({1, 2}, {3, -3}));
    EXPECT_EQ(workspace_.FetchBlob("closed"), Tensor::Of<bool>({}, {closed}));
  }
}

TEST_F(Queues, Errors) {
  const auto refused = [&](const std::string& line, const std::string& words) {
    return Throws([&] { Run({line}); }, {words});
  };
  Run({"CreateBlobsQueue -> q capacity=2", "ConstantFill -> x shape=[1,2]",
       "ConstantFill -> z shape=[1,3]"});
  EXPECT_TRUE(refused("DequeueBlobs q -> y timeout_secs=0.02", "still empty"));
  EXPECT_TRUE(refused("DequeueBlobs q -> y,w", "has 2 outputs"));
  EXPECT_TRUE(refused("DequeueBlobs x -> y", "must be an object of type BlobsQueue"));
  EXPECT_TRUE(refused("EnqueueBlobs q,x,z -> x,z", "takes 1"));
  EXPECT_TRUE(refused("CreateBlobsQueue -> q enforce_unique_name=1", "already"));
  Run({"EnqueueBlobs q,x -> x", "EnqueueBlobs q,z -> z"});
  EXPECT_TRUE(refused("EnqueueBlobs q,x -> x timeout_secs=0.02", "still full"));
  Run({"CloseBlobsQueue q"});
  EXPECT_TRUE(refused("EnqueueBlobs q,x -> x", "is closed"));
  EXPECT_TRUE(refused("SafeDequeueBlobs q -> y,closed num_records=2", "cannot be joined"));
  EXPECT_TRUE(refused("DequeueBlobs q -> y", "is closed"));
}

TEST_F(Queues, AnEndlessWaitOrLoopCanBeCancelled) {
  Run({"CreateBlobsQueue -> q", "ConstantFill -> go dtype=5 value=1"});
  int polls = 0;
  workspace_.SetCancelCallback([&] { return ++polls % 5 == 0; });
  EXPECT_THROW(Run({"DequeueBlobs q -> y"}), Cancelled);
  OperatorDef loop = Op("While go");
  loop.add_arg()->set_name("loop_net");
  loop.mutable_arg(0)->mutable_n();
  EXPECT_THROW(workspace_.RunOperatorOnce(loop), Cancelled);
}

TEST(Conditional, TakesWholeRows) {
  Workspace workspace;
  for (const Shape& shape : {Shape{7}, Shape{0, 3}, Shape{3, 0}, Shape{4001, 3, 7}}) {
    const int64_t columns = shape.From(1).elements();
    Tensor flags(DType::kBool, {shape[0]});
    Tensor a = Zeros(shape);
    Tensor b = a;
    Tensor expected = a;
    for (int64_t i = 0; i < shape.elements(); ++i) {
      const bool flag = flags.values<bool>()[i / columns] = i / columns % 5 < 2;
      b.values<float>()[i] = -(a.values<float>()[i] = static_cast<float>(i + 1));
      expected.values<float>()[i] = (flag ? a : b).values<float>()[i];
    }
    workspace.FeedBlob("c", flags);
    workspace.FeedBlob("a", a);
    workspace.FeedBlob("b", b);
    workspace.RunNetOnce(Net({"Conditional c,a,b -> b"}));
    EXPECT_EQ(workspace.FetchBlob("b"), expected);
  }
  workspace.FeedBlob("c", Tensor::Of<bool>({2}, {false, true}));
  EXPECT_TRUE(Throws([&] { workspace.RunNetOnce(Net({"Conditional c,a,b -> y"})); }, {"'c'"}));
  workspace.FeedBlob("a", Tensor::Of<std::string>({2}, {"a", "b"}));
  workspace.FeedBlob("b", Tensor::Of<std::string>({2}, {"c", "d"}));
  workspace.RunNetOnce(Net({"Conditional c,a,b -> y"}));
  EXPECT_EQ(workspace.FetchBlob("y"), Tensor::Of<std::string>({2}, {"c", "b"}));
}

}  // namespace
}  // namespace doppio::test
