// If, Print and plans.
#include <numeric>

#include "doppio/base/files.h"
#include "doppio/tests/support/folder.h"
#include "doppio/tests/support/optimized.h"

namespace doppio::test {
namespace {

OperatorDef If(const std::string& blobs, const NetDef& then_net,
               const std::optional<NetDef>& else_net = {}) {
  OperatorDef op = Op("If " + blobs);
  const auto add = [&](const char* name, const NetDef& net) {
    op.add_arg()->set_name(name);
    *op.mutable_arg()->rbegin()->mutable_n() = net;
  };
  add("then_net", then_net);
  if (else_net) add("else_net", *else_net);
  return op;
}

TEST(Control, IfRunsOneBranch) {
  NetDef net = Net({"Scale x -> y scale=2"});
  *net.add_op() =
      If("flag", Net({"Scale y -> z scale=3"}), Net({"Negative y -> z", "Copy z -> y"}));
  *net.add_op() = Op("Add y,z -> sum");
  Workspace workspace;
  workspace.FeedBlob("x", Floats({1}, {1}));
  workspace.CreateBlob("flag");
  workspace.CreateNet(net);
  for (const bool flag : {true, false, true}) {
    workspace.FeedBlob("flag", Tensor::Of<bool>({}, {flag}));
    workspace.RunNet("net");
    EXPECT_EQ(workspace.FetchBlob("sum"), Floats({1}, {flag ? 8.0F : -4.0F}));
  }
  EXPECT_EQ(workspace.BenchmarkNet("net", {.warmup = 0, .iterations = 1, .roofline = false})
                .operators[1]
                .type,
            "If");

  const auto run = [&](const OperatorDef& op) {
    return [&, op] { workspace.RunOperatorOnce(op); };
  };
  EXPECT_TRUE(Throws(run(If("x", Net({}))), {"'x'", "one bool"}));
  EXPECT_TRUE(Throws(run(If("flag", Net({}), Net({"Rleu x -> y"}))), {"(If", "else_net", "Rleu"}));
  EXPECT_TRUE(Throws(run(If("flag", Net({"Softmax x -> y"}))), {"(If", "then_net", "Softmax"}));
}

TEST(Control, IfKeepsItsMeaningUnderThePasses) {
  NetDef net = Net({"Relu x -> y", "Dropout y -> y is_test=1", "Negative x -> z",
                    "IsEmpty x -> none", "Not none -> some"});
  NetDef inner = Net({"Mul y,b -> y"});
  *inner.add_op() = If("some", Net({"Add y,z -> z"}));
  *net.add_op() = If("some", inner);
  *net.add_op() = If("none y -> y", Net({"Sqr y -> y"}));
  *net.add_op() = Op("Sub y,z -> y");
  CheckOptimized(net, {{"b", {3}}}, {{2, 3}, {0, 3}, {5, 3}}, {"y", "z"});
}

NetDef Joined(const std::vector<std::variant<const char*, OperatorDef>>& ops) {
  NetDef net = Net({});
  for (const auto& op : ops)
    *net.add_op() = op.index() == 0 ? Op(std::get<0>(op)) : std::get<1>(op);
  return net;
}

TEST(Control, ShapesAreKnownWhereTheBranchesAgree) {
  const NetDef net = Joined({"Relu x -> kept", "Relu x -> changed",
                             If("c",
                                Joined({"Negative x -> both", "Relu x -> differ", "Relu x -> once",
                                        "Sqr kept -> kept", "Transpose x -> changed",
                                        If("d", Net({"Relu x -> deep"}), Net({"Sqr x -> deep"}))}),
                                Net({"Sqr x -> both", "Transpose x -> differ", "Copy x -> deep"})),
                             "Transpose both -> after",
                             If("c", Net({"MatMul x,x -> bad"}), Net({"Relu x -> bad"}))});
  const TensorSpec x = {DType::kFloat32, {2, 3}};
  EXPECT_EQ(
      Workspace().InferShapes(net, {{"x", x}}),
      (std::map<std::string, TensorSpec>{
          {"x", x}, {"both", x}, {"kept", x}, {"deep", x}, {"after", {DType::kFloat32, {3, 2}}}}));
}

// Compares the gradients of the sum of "y" by x, v and w with central differences, for every
// setting of the conditions c and d. One net serves them all, so a stale gradient would show.
void CheckBranchGradients(NetDef net) {
  const GradientMap gradients = AddGradientOperators(net, {"y"});
  const std::map<std::string, Tensor> inputs = {{"x", Floats({2}, {0.5, -0.8})},
                                                {"v", Floats({2}, {1.2, 0.3})},
                                                {"w", Floats({2}, {-0.7, 0.9})}};
  Workspace workspace;
  for (const char* name : {"c", "d", "x", "v", "w"}) workspace.CreateBlob(name);
  workspace.CreateNet(net);
  const auto sum_with = [&](const std::string& moved, int element, float distance) {
    for (auto [name, value] : inputs) {
      if (name == moved) value.values<float>()[element] += distance;
      workspace.FeedBlob(name, value);
    }
    workspace.RunNet("net");
    const std::span y = workspace.PeekBlob("y").values<float>();
    return std::accumulate(y.begin(), y.end(), 0.0);
  };
  for (const int setting : {3, 0, 1, 2, 3}) {
    workspace.FeedBlob("c", Tensor::Of<bool>({}, {setting % 2 == 1}));
    workspace.FeedBlob("d", Tensor::Of<bool>({}, {setting / 2 == 1}));
    for (const auto& [name, value] : inputs) {
      for (const int i : {0, 1}) {
        const double expected = (sum_with(name, i, 0.01) - sum_with(name, i, -0.01)) / 0.02;
        sum_with(name, i, 0);
        const Tensor gradient = workspace.FetchBlob(gradients.at(name));
        ASSERT_EQ(gradient.spec(), value.spec());
        EXPECT_NEAR(gradient.values<float>()[i], expected, 2e-3) << name << " " << setting;
      }
    }
  }
}

TEST(Control, GradientOfBlobsThatOnlyOneBranchReads) {
  CheckBranchGradients(
      Joined({If("c", Net({"Mul x,v -> t", "Tanh t -> z"}), Net({"Mul x,w -> t", "Mul t,x -> z"})),
              "Mul z,x -> y"}));
}

TEST(Control, GradientOfBlobsThatOnlyOneBranchWrites) {
  CheckBranchGradients(
      Joined({"Mul x,v -> y", If("c", Net({"Mul x,w -> y"})),
              If("d y -> y", Net({}), Net({"Scale y -> y scale=3", "Add y,w -> y"}))}));
  CheckBranchGradients(Joined({If("c", Net({"Mul v,v -> x"})), "Mul x,w -> y"}));
}

TEST(Control, AGradientNeverHasAnotherShapeThanItsBlob) {
  NetDef net = Joined({"Negative w -> y", If("c", Net({"Negative x -> y"})), "SumElements y -> z"});
  AddGradientOperators(net, {"z"});
  Workspace workspace;
  workspace.FeedBlob("c", Tensor::Of<bool>({}, {true}));
  workspace.FeedBlob("w", Zeros({3}));
  workspace.FeedBlob("x", Zeros({2, 5}));
  EXPECT_TRUE(Throws([&] { workspace.RunNetOnce(net); }, {"'w_grad' float32[2, 5]", "[3]"}));
  workspace.FeedBlob("x", Zeros({3, 1}));
  workspace.RunNetOnce(net);
  EXPECT_EQ(workspace.FetchBlob("w_grad"), Floats({3}, {-0.0F, -0.0F, -0.0F}));
}

TEST(Control, GradientOfNestedIfs) {
  CheckBranchGradients(Joined(
      {"Sin x -> s",
       If("c",
          Joined({"Mul s,v -> t", If("d", Net({"Mul t,w -> u"}), Net({"Cos t -> u"})),
                  "Mul u,s -> y"}),
          Joined({"Copy w -> y", If("d", Net({"StopGradient y -> unused", "Add y,s -> y"}))}))}));
}

TEST(Control, GradientGivesAnOperatorInABranchAFurtherOutput) {
  const NetDef attend = Net({"Attention q,k,u -> a alpha=1.5"});
  CheckBranchGradients(Joined(
      {"Reshape x -> q,x_shape shape=[1,1,2,1]", "Reshape w -> k,w_shape shape=[1,1,2,1]",
       "Reshape v -> u,v_shape shape=[1,1,2,1]",
       If("c", attend, Joined({If("d", Net({"Attention k,q,u -> a"}), attend)})), "Mul a,q -> y"}));
}

TEST(Control, GradientNamesAndErrors) {
  NetDef net = Joined({If("c", Net({"Mul x,w -> t", "Relu t -> y"}), Net({"Relu x -> y"}))});
  EXPECT_EQ(AddGradientOperators(net, {"y"}),
            (GradientMap{{"y", "y_autogen_grad"}, {"x", "x_grad"}, {"w", "w_grad"}}));

  const auto differentiating = [](const NetDef& forward) {
    return [net = forward]() mutable { AddGradientOperators(net, {"y"}); };
  };
  const OperatorDef square = If("c", Net({"Mul x,x -> y"}), Net({"Copy x -> y"}));
  EXPECT_TRUE(Throws(differentiating(Joined({square, "Not c -> c"})), {"'c'", "op 1 (Not)"}));
  EXPECT_TRUE(
      Throws(differentiating(Joined({square, "Relu w -> x"})), {"then_net", "'x'", "op 1 (Relu)"}));
  EXPECT_TRUE(Throws(differentiating(Joined({"Tanh x -> y", If("c", Net({"Negative y -> y"}))})),
                     {"'y'", "op 1 (If)"}));
  EXPECT_TRUE(Throws(differentiating(Joined({If("c", Net({"Allreduce x -> y"}))})),
                     {"then_net", "Allreduce has no gradient"}));
}

TEST(Control, Print) {
  const Folder folder;
  Workspace workspace;
  workspace.SetRootFolder(folder.path());
  workspace.FeedBlob("../x", Floats({3}, {1, 2.5, 3}));
  workspace.CreateNet(Net({"Print ../x limit=2 every_n=2", "Print ../x to_file=1 every_n=3"}));
  testing::internal::CaptureStderr();
  for (int run = 0; run < 3; ++run) workspace.RunNet("net");
  const std::string line = "../x float32[3]: 1, 2.5, ...\n";
  EXPECT_EQ(testing::internal::GetCapturedStderr(), line + line);
  EXPECT_EQ(internal::ReadFile(folder / ".._x.log"), "../x float32[3]: 1, 2.5, 3\n");
}

class Plans : public testing::Test {
 protected:
  Plans() {
    workspace_.RunNetOnce(Net({"ConstantFill -> i value=0", "ConstantFill -> j value=0",
                               "ConstantFill -> limit value=5", "CreateMutex -> mutex"}));
  }

  void Run(const std::string& steps) {
    PlanDef plan;
    internal::ParseMessage(steps, "plan", plan);
    for (const auto& [name, lines] : std::map<std::string, std::vector<std::string>>{
             {"i", {"AtomicIter mutex,i -> i"}},
             {"j", {"Iter j -> j"}},
             {"test", {"GE i,limit -> done"}},
             {"local", {"Copy limit -> own", "Add j,own -> j"}},
             {"bad", {"Softmax i -> y"}}}) {
      (*plan.add_network() = Net(lines)).set_name(name);
    }
    workspace_.RunPlan(plan);
  }

  int64_t Count(const std::string& name) { return workspace_.FetchBlob(name).values<int64_t>()[0]; }

  Workspace workspace_;
};

TEST_F(Plans, CountedLoopsNest) {
  Run(R"(execution_step { num_iter: 3 substep { network: "i" network: "i" num_iter: 2 } substep { network: "j" } }
         execution_step { network: "bad" num_iter: 0 })");
  EXPECT_EQ(Count("i"), 12);
  EXPECT_EQ(Count("j"), 3);
}

TEST_F(Plans, TheStopBlobIsReadAfterEachNet) {
  Run(R"(execution_step { network: "i" network: "test" network: "j" should_stop_blob: "done" only_once: true })");
  EXPECT_EQ(Count("j"), 1);
  Run(R"(execution_step { network: "i" network: "test" network: "j" should_stop_blob: "done" })");
  EXPECT_EQ(Count("i"), 5);
  EXPECT_EQ(Count("j"), 4);
}

TEST_F(Plans, ConcurrentStepsLoseNoCountAndCanWaitForEachOther) {
  Run(R"(execution_step { concurrent_substeps: true
           substep { network: "test" should_stop_blob: "done" }
           substep { network: "i" network: "j" num_iter: 200 }
           substep { network: "i" num_iter: 100 num_concurrent_instances: 3 } })");
  EXPECT_EQ(Count("i"), 500);
  EXPECT_EQ(Count("j"), 200);
}

TEST_F(Plans, AReporterRunsAtTheEndAndAChildWorkspaceKeepsItsBlobs) {
  Run(R"(execution_step { report_net: "i" report_interval: 1000 substep { network: "i" run_every_ms: 1000000 }
                          substep { network: "local" create_workspace: true num_iter: 2 } })");
  EXPECT_EQ(Count("i"), 2);
  EXPECT_EQ(Count("j"), 10);
  EXPECT_FALSE(workspace_.HasBlob("own"));
}

TEST_F(Plans, AnErrorOrACancellationEndsAllThreads) {
  const std::string endless =
      R"(substep { network: "j" network: "test" should_stop_blob: "done" })";
  EXPECT_TRUE(Throws(
      [&] {
        Run("execution_step { concurrent_substeps: true " + endless +
            R"(substep { network: "bad" } })");
      },
      {"net 'bad'", "Softmax"}));
  int asked = 0;
  workspace_.SetCancelCallback([&] { return ++asked > 2; });
  EXPECT_THROW(Run("execution_step { concurrent_substeps: true " + endless + endless + "}"),
               Cancelled);
}

TEST_F(Plans, MistakesAreFoundBeforeAnythingRuns) {
  const auto refuses = [&](const std::string& fields, const std::string& word) {
    return Throws(
        [&] {
          Run(R"(execution_step { network: "i" } execution_step { name: "second" )" + fields + "}");
        },
        {"'second'", word});
  };
  EXPECT_TRUE(refuses(R"(network: "tset")", "no net 'tset'"));
  EXPECT_TRUE(refuses(R"(network: "i" substep {})", "both nets and substeps"));
  EXPECT_TRUE(refuses(R"(network: "test" should_stop_blob: "done" num_iter: 1)", "num_iter"));
  EXPECT_TRUE(refuses(R"(network: "test" should_stop_blob: "dome")", "'dome'"));
  EXPECT_TRUE(refuses("num_concurrent_instances: 100000", "threads"));
  EXPECT_EQ(Count("i"), 0);
}

}  // namespace
}  // namespace doppio::test
