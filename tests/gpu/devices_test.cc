// Blobs, copies, streams and profiles on a GPU. These only run with --device=cuda.
#include <nlohmann/json.hpp>

#include "doppio/tests/support/operator_case.h"
#include "doppio/workspace/function.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

constexpr Device kCpu = {};
constexpr Device kGpu = {DeviceType::kCuda, 0};

// An application's operator, which has no CUDA kernel.
struct Twice {
  static constexpr std::string_view kName = "TestTwiceOnTheCpu";
  static constexpr std::string_view kDoc = "Y = 2 X";

  static void Describe(Schema& schema) {
    schema.Input("X", TypeList<float>(), "");
    schema.Output("Y", "");
  }
  static int64_t Infer(Specs& io) {
    io.SetOutput(0, DType::kFloat32, io.input(0).shape);
    return io.input(0).shape.elements();
  }
  static Kernel Cpu(int64_t count, const CpuDevice&) {
    return {"loop", [=](const Buffers& io) {
              for (int64_t i = 0; i < count; ++i) io.out<float>(0)[i] = 2 * io.in<float>(0)[i];
            }};
  }
};

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
    if (!IsOperator(Twice::kName)) RegisterOperator<Twice>();
    workspace_.FeedBlob("X", Floats({3}, {-1, 2, 3}), kGpu);
  }

  Workspace workspace_;
};

TEST_F(Gpu, TensorsAreValuesThereToo) {
  const Tensor there = workspace_.FetchBlob("X", kGpu);
  workspace_.RunOperatorOnce(Op("Relu X -> X"));
  EXPECT_EQ(there.device(), kGpu);
  EXPECT_EQ(Tensor(there).To(kCpu), Floats({3}, {-1, 2, 3}));
  EXPECT_EQ(Tensor(DType::kFloat32, {2}, kGpu), Zeros({2}));
  EXPECT_TRUE(Throws([&] { there.values<float>(); }, {"cuda:0"}));
}

TEST_F(Gpu, ABlobLivesWhereItWasLastWrittenAndIsNeverStaleElsewhere) {
  workspace_.CreateNet(Net({"Add X,X -> Y"}));
  OperatorDef on_cpu = Op("Add X,Y -> X");
  on_cpu.clear_device_option();
  float expected = 2;
  for (int round = 0; round < 3; ++round) {
    workspace_.RunNet("net");
    workspace_.RunOperatorOnce(on_cpu);
    expected *= 3;
    EXPECT_EQ(workspace_.DeviceOf("X"), kCpu);
    EXPECT_EQ(workspace_.DeviceOf("Y"), kGpu);
    EXPECT_EQ(workspace_.PeekBlob("X").values<float>()[1], expected);
  }
}

TEST_F(Gpu, TheCopyOperatorsCross) {
  workspace_.RunNetOnce(Net({"CopyGPUToCPU X -> down", "CopyCPUToGPU down -> up"}));
  EXPECT_EQ(workspace_.DeviceOf("down"), kCpu);
  EXPECT_EQ(workspace_.DeviceOf("up"), kGpu);
  EXPECT_EQ(workspace_.FetchBlob("up"), workspace_.FetchBlob("X"));
}

TEST_F(Gpu, GradientsComeBackThroughTheCopies) {
  NetDef net = Net({"CopyGPUToCPU X -> down", "CopyCPUToGPU down -> up", "Mul up,up -> Y"});
  const GradientMap gradients = AddGradientOperators(net, {"Y"});
  workspace_.RunNetOnce(net);
  EXPECT_EQ(workspace_.FetchBlob(gradients.at("X")), Floats({3}, {-2, 4, 6}));
}

TEST_F(Gpu, AnOperatorWithNoKernelRunsOnTheCpuAndTheProfileSaysSo) {
  workspace_.CreateNet(Net({"Relu X -> A", "TestTwiceOnTheCpu A -> B", "Add A,B -> Y"}));
  const Profile profile = workspace_.BenchmarkNet("net", {1, 3});
  EXPECT_EQ(workspace_.FetchBlob("Y"), Floats({3}, {0, 6, 9}));
  ASSERT_EQ(profile.gpus.size(), 1);
  for (int i = 0; i < 3; ++i) {
    const OperatorProfile& op = profile.operators[i];
    EXPECT_EQ(op.device, i == 1 ? kCpu : kGpu);
    EXPECT_EQ(op.fell_back, i == 1);
    EXPECT_EQ(op.copy_time.has_value(), i > 0);
    EXPECT_EQ(op.time.runs, 3);
  }
  const std::string text = ToText(profile);
  for (const std::string& word :
       {std::string("on the CPU"), std::string("(copies)"), profile.gpus[0]}) {
    EXPECT_NE(text.find(word), std::string::npos) << text;
  }
  const nlohmann::json json = nlohmann::json::parse(ToJson(profile))["operators"];
  EXPECT_EQ(json[0]["device"], "cuda:0");
  EXPECT_EQ(json[1]["fell_back"], true);
  EXPECT_TRUE(json[2].contains("copy_ms"));
}

TEST_F(Gpu, EachTypeThatFallsBackWarnsOnce) {
  const Warnings warnings;
  for (int round = 0; round < 2; ++round)
    workspace_.RunNetOnce(Net({"TestTwiceOnTheCpu X -> A", "TestTwiceOnTheCpu A -> B"}));
  ExpectFallback("TestTwiceOnTheCpu");
  workspace_.FeedBlob("stop", Tensor::Of<double>({}, {3}));
  workspace_.RunNetOnce(Net({"Range stop -> Y"}));
  ExpectFallback("Range");
  ASSERT_EQ(warnings.all.size(), 2);
  EXPECT_TRUE(warnings.all[0].starts_with("TestTwiceOnTheCpu has no CUDA kernel, so"));
  EXPECT_NE(warnings.all[1].find("float64[]"), std::string::npos) << warnings.all[1];
}

TEST_F(Gpu, BookkeepingAndStringsAreNoFallbacks) {
  workspace_.RunNetOnce(
      Net({"Shape X -> shape", "ConstantFill -> i shape=[1] dtype=10", "Iter i -> i",
           "LearningRate i -> rate policy=fixed base_lr=0.5",
           "ConstantFill -> text shape=[2] dtype=4 value=word", "Copy text -> copy"}));
  ExpectNoFallback();
}

TEST_F(Gpu, ArithmeticOnShapesStaysOnTheHostAndDataDoesNot) {
  workspace_.FeedBlob("two", Tensor::Of<int64_t>({1}, {2}), kGpu);
  workspace_.CreateNet(
      Net({"Relu X -> A", "Shape A -> length", "Concat two,length -> shape,parts axis=0",
           "Expand A,shape -> Y", "Cast length -> count", "Div Y,count -> Y",
           "Range length -> positions", "Add positions,two -> positions"}));
  for (const int64_t length : {3, 40, 3}) {
    workspace_.FeedBlob("X", Floats({length}, std::vector<float>(length, 6)));
    workspace_.RunNet("net");
    for (const char* blob : {"length", "shape", "count"})
      EXPECT_EQ(workspace_.DeviceOf(blob), kCpu);
    for (const char* blob : {"A", "Y"}) EXPECT_EQ(workspace_.DeviceOf(blob), kGpu);
    EXPECT_EQ(workspace_.DeviceOf("positions"), length == 3 ? kCpu : kGpu);
    EXPECT_EQ(workspace_.PeekBlob("positions").values<int64_t>().back(), length + 1);
    EXPECT_EQ(workspace_.PeekBlob("Y"),
              Floats({2, length}, std::vector(2 * length, 6 / static_cast<float>(length))));
  }
  ExpectNoFallback();
}

TEST_F(Gpu, AFaultNamesTheFirstOperatorAndIsThenForgotten) {
  workspace_.FeedBlob("A", Tensor::Of<int32_t>({2}, {4, 6}));
  workspace_.FeedBlob("B", Tensor::Of<int32_t>({2}, {2, 0}));
  workspace_.CreateNet(Net({"Div A,A -> one", "Div A,B -> first", "Div one,B -> second"}));
  EXPECT_TRUE(Throws([&] { workspace_.RunNet("net"); }, {"op 1 (Div -> first)", "by zero"}));
  workspace_.FeedBlob("B", Tensor::Of<int32_t>({2}, {2, 3}));
  workspace_.RunNet("net");
  EXPECT_EQ(workspace_.FetchBlob("first"), Tensor::Of<int32_t>({2}, {2, 2}));
}

TEST_F(Gpu, RunningOutOfMemoryLeavesTheWorkspaceUsable) {
  EXPECT_TRUE(
      Throws([&] { workspace_.RunOperatorOnce(Op("ConstantFill -> X shape=[1099511627776]")); },
             {"out of memory", "cuda:0"}));
  workspace_.RunOperatorOnce(Op("Relu X -> Y"));
  EXPECT_EQ(workspace_.FetchBlob("Y"), Floats({3}, {0, 2, 3}));
}

TEST_F(Gpu, ANetMayGoFromOneGpuToAnother) {
  if (CudaDeviceCount() < 2) GTEST_SKIP() << "needs two GPUs";
  NetDef net = Net({"Relu X -> A", "MatMul row,column -> dot", "Mul A,dot -> B", "Add A,B -> Y"});
  for (const int i : {1, 2}) net.mutable_op(i)->mutable_device_option()->set_device_id(1);
  workspace_.FeedBlob("row", Floats({1, 2}, {1, 2}), kGpu);
  workspace_.FeedBlob("column", Floats({2, 1}, {3, 3}));
  workspace_.CreateNet(net);
  workspace_.BenchmarkNet("net", {1, 2, true, {}, /*roofline=*/false});
  EXPECT_EQ(workspace_.DeviceOf("B"), (Device{DeviceType::kCuda, 1}));
  EXPECT_EQ(workspace_.FetchBlob("Y"), Floats({1, 3}, {0, 20, 30}));
}

TEST_F(Gpu, Tf32OnlyWhenTheNetAsks) {
  Random random;
  workspace_.FeedBlob("X", random.Values({4, 32, 3, 3}).ToTensor());
  workspace_.FeedBlob("W", random.Values({32, 32, 3, 3}).ToTensor());
  workspace_.FeedBlob("b", Zeros({32}));
  for (const int allowed : {0, 1}) {
    NetDef net = Net({"Conv X,W -> Y", "FC X,W,b -> Z"});
    *net.add_arg() = Op(fmt::format("- allow_tf32={}", allowed)).arg(0);
    workspace_.CreateNet(net, /*overwrite=*/true);
    for (const OperatorProfile& op : workspace_.BenchmarkNet("net", {0, 1}).operators) {
      EXPECT_EQ(op.kernel.ends_with("TF32"), allowed == 1) << op.kernel;
    }
  }
}

TEST_F(Gpu, AFunctionBorrowsUnalignedArraysAndLeavesNothingBehind) {
  const Tensor whole = Floats({10}, {9, -1, 2, -3, 4, -5, 6, -7, 8, 9}).To(kGpu);
  const size_t before = internal::CurrentMemoryUse().gpu_bytes;
  internal::Function function(Net({"Relu X -> A", "Add A,X -> Y"}), {"X"}, {"Y", "X"}, kGpu);
  const TensorView x = {F32({8}), static_cast<const float*>(whole.data()) + 1, kGpu};
  EXPECT_EQ(function.Call({&x, 1}), (std::vector{Floats({8}, {-1, 4, -3, 8, -5, 12, -7, 16}),
                                                 Floats({8}, {-1, 2, -3, 4, -5, 6, -7, 8})}));
  EXPECT_EQ(internal::CurrentMemoryUse().gpu_bytes, before);
}

TEST_F(Gpu, APredictorGivesItsResultsOnTheCpu) {
  NetDef net = Net({"Mul X,W -> Y"});
  net.add_external_input("X");
  Predictor predictor(Net({"ConstantFill -> W shape=[2] value=3.0"}), net);
  const std::vector<Tensor> results = predictor.Run({Floats({2}, {1, 2})});
  EXPECT_EQ(results.at(0).values<float>()[1], 6);
}

TEST_F(Gpu, APredictorReshapesAndComputesShapesAtAnySize) {
  Predictor predictor(
      {}, Net({"Alias X -> A", "FlattenToVec A -> V", "Mul V,V -> V", "Shape X -> S",
               "Add S,S -> T", "Sub T,S -> S", "Reshape V,S -> R,old", "Add R,A -> Y"}));
  for (const float x : {2.0F, 3.0F}) {
    for (const Shape& shape : {Shape{1, 2}, Shape{1, 2}, Shape{2, 1}}) {
      EXPECT_EQ(predictor.Run({Floats(shape, {1, x})}).back(), Floats(shape, {2, x * x + x}));
    }
  }
}

// Forward and backward, with the weights changing between the runs.
TEST_F(Gpu, ASmallCnnTrainsAsOnTheCpuAndThenAllocatesNothing) {
  NetDef net =
      Net({"Conv image,W1,b1 -> c1 pad=1", "Relu c1 -> c1", "MaxPool c1 -> p1 kernel=2 stride=2",
           "Conv p1,W2 -> c2 group=2 pads=[0,1,1,0]", "Mul c2,gain -> scaled",
           "AveragePool p1 -> p2 kernel=2", "Concat scaled,p2 -> both,sizes",
           "FC both,W3,b3 -> logits", "Entmax15Loss logits,labels -> losses,p",
           "Softmax logits -> prob", "ReduceMax prob -> top axes=[1] keepdims=0",
           "Sum losses,top -> terms", "ReduceMean terms -> loss"});
  const GradientMap gradients = AddGradientOperators(net, {"loss"});
  Random random;
  Workspace on_cpu;
  const auto feed = [&](const std::string& name, const Tensor& value) {
    on_cpu.FeedBlob(name, value);
    workspace_.FeedBlob(name, value);
  };
  for (const auto& [name, shape] : std::map<std::string, Shape>{{"W1", {4, 3, 3, 3}},
                                                                {"b1", {4}},
                                                                {"W2", {6, 2, 3, 3}},
                                                                {"gain", {6, 1, 1}},
                                                                {"W3", {5, 90}},
                                                                {"b3", {5}}}) {
    Array weights = random.Values(shape);
    for (double& weight : weights.values) weight /= 8;
    feed(name, weights.ToTensor());
    *net.add_op() = Op(fmt::format("Mul {},rate -> step", gradients.at(name)));
    *net.add_op() = Op(fmt::format("Sub {0},step -> {0}", name));
  }
  feed("image", random.Values({3, 3, 8, 8}).ToTensor());
  feed("labels", Tensor::Of<int64_t>({3}, {4, 0, 2}));
  feed("rate", Floats({}, {0.05F}));
  workspace_.CreateNet(net);
  for (OperatorDef& op : *net.mutable_op()) op.clear_device_option();
  on_cpu.CreateNet(net);

  for (int run = 0; run < 3; ++run) {
    on_cpu.RunNet("net");
    const uint64_t allocations = internal::CurrentMemoryUse().allocations;
    workspace_.RunNet("net");
    EXPECT_TRUE(run < 2 || internal::CurrentMemoryUse().allocations == allocations);
    for (const OperatorDef& op : net.op()) {
      SCOPED_TRACE(op.output(0));
      EXPECT_EQ(workspace_.DeviceOf(op.output(0)), kGpu);
      ExpectNear(workspace_.FetchBlob(op.output(0)), Array(on_cpu.FetchBlob(op.output(0))), 2e-5);
    }
  }
}

}  // namespace
}  // namespace doppio::test
