// A small DLRM in training and a ranker over sparse features, on the GPU beside the CPU. Only with
// --device=cuda.
#include "doppio/tests/simt/counters.h"
#include "doppio/tests/support/operator_case.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

NetDef OnTheCpu(NetDef net) {
  for (OperatorDef& op : *net.mutable_op()) op.clear_device_option();
  return net;
}

// Its parameter is the operator that updates the tables.
class GpuDlrm : public testing::TestWithParam<std::string> {
 protected:
  static constexpr int64_t kBatch = 5;
  static constexpr int64_t kRows = 7;
  static constexpr int64_t kWidth = 4;

  void SetUp() override {
    if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
    NetDef net = Net({"FC dense,w0,b0 -> fc0", "Relu fc0 -> x",
                      "SparseLengthsSum table0,i0,lengths -> sum0", "Gather weights,i1 -> picked",
                      "SparseLengthsWeightedSum table1,picked,i1,lengths -> sum1 grad_on_weights=1",
                      "Concat x,sum0,sum1 -> vectors,sizes0 axis=1 add_axis=1",
                      "BatchMatMul vectors,vectors -> products trans_b=1",
                      "Flatten products -> flat", "BatchGather flat,pairs -> interactions",
                      "Concat x,interactions -> features,sizes1 axis=1", "FC features,w1,b1 -> fc1",
                      "Sigmoid fc1 -> click", "SquaredL2Distance click,target -> errors",
                      "AveragedLoss errors -> loss"});
    const Gradients gradients = AddSparseGradientOperators(net, {"loss"});
    const auto add = [&](const std::string& line) { *net.add_op() = Op(line); };
    add("Iter iteration -> iteration");
    add("LearningRate iteration -> rate base_lr=-0.25 policy=exp gamma=0.5");
    const bool plain = GetParam() == "ScatterWeightedSum";
    for (const auto& [name, shape] : std::map<std::string, Shape>{
             {"w0", {kWidth, 3}}, {"b0", {kWidth}}, {"w1", {1, kWidth + 3}}, {"b1", {1}}}) {
      AddWeight(name, shape, shape);
      add(plain ? fmt::format("WeightedSum {0},one,{1},rate -> {0}", name, gradients.dense.at(name))
                : fmt::format("Adagrad {0},{0}_sum,{1},rate -> {0},{0}_sum", name,
                              gradients.dense.at(name)));
    }
    for (const auto& [name, slice] : gradients.sparse) {
      const Shape shape = name == "weights" ? Shape{kRows} : Shape{kRows, kWidth};
      AddWeight(name, shape, GetParam() == "SparseAdagrad" ? shape : Shape{kRows});
      if (plain) {
        add(fmt::format("ScatterWeightedSum {0},one,{1},{2},rate -> {0}", name, slice.indices,
                        slice.values));
        continue;
      }
      add(fmt::format("Unique {} -> ids,places", slice.indices));
      add(fmt::format("UnsortedSegmentSum {},places -> rows", slice.values));
      add(fmt::format("{0} {1},{1}_sum,ids,rows,rate -> {1},{1}_sum", GetParam(), name));
    }
    Feed("one", Floats({1}, {1}));
    Feed("iteration", Tensor(DType::kInt64, {1}));
    Feed("pairs", Tensor::Of<int32_t>({3}, {3, 6, 7}));
    FeedBatch(3);
    gpu_.CreateNet(net);
    cpu_.CreateNet(OnTheCpu(net));
  }

  void Feed(const std::string& name, const Tensor& tensor) {
    for (Workspace* workspace : {&gpu_, &cpu_}) workspace->FeedBlob(name, tensor);
  }

  void AddWeight(const std::string& name, const Shape& shape, const Shape& sums) {
    Array values = random_.Values(shape);
    for (double& value : values.values) value /= 4;
    Feed(name, values.ToTensor());
    Feed(name + "_sum", random_.Positive(sums).ToTensor());
    weights_.insert(weights_.end(), {name, name + "_sum"});
  }

  // There are more indices than rows, so some repeat.
  void FeedBatch(int32_t last_length) {
    Feed("dense", random_.Values({kBatch, 3}).ToTensor());
    Feed("target", random_.Below(2, {kBatch, 1}, DType::kFloat32).ToTensor());
    Feed("lengths", Tensor::Of<int32_t>({kBatch}, {2, 0, 5, 1, last_length}));
    for (const char* name : {"i0", "i1"})
      Feed(name, random_.Below(kRows, {8 + last_length}, DType::kInt64).ToTensor());
  }

  void StepAndCompare() {
    for (Workspace* workspace : {&gpu_, &cpu_}) workspace->RunNet("net");
    for (const std::string& name : weights_) {
      SCOPED_TRACE(name);
      ExpectNear(gpu_.FetchBlob(name), Array(cpu_.FetchBlob(name)), 1e-5);
    }
    ExpectNear(gpu_.FetchBlob("loss"), Array(cpu_.FetchBlob("loss")), 1e-5);
  }

  Random random_;
  Workspace gpu_;
  Workspace cpu_;
  std::vector<std::string> weights_;
};

TEST_P(GpuDlrm, TrainsAsTheCpuDoesWithOnlyTheScheduleThere) {
  const Tensor first = gpu_.FetchBlob("table0");
  for (const int32_t length : {3, 3, 6, 0}) {
    FeedBatch(length);
    StepAndCompare();
  }
  EXPECT_FALSE(gpu_.FetchBlob("table0") == first);
  std::vector<std::string> on_the_cpu;
  for (const OperatorProfile& op : gpu_.BenchmarkNet("net", {0, 1}).operators) {
    if (!op.device.is_cuda()) on_the_cpu.push_back(op.type);
  }
  EXPECT_EQ(on_the_cpu, (std::vector<std::string>{"Iter", "LearningRate"}));
  ExpectNoFallback();
}

TEST_P(GpuDlrm, ABadIndexChangesNoWeight) {
  StepAndCompare();
  std::vector<Tensor> before;
  before.reserve(weights_.size());
  for (const std::string& name : weights_) before.push_back(gpu_.FetchBlob(name));
  Feed("i0", Tensor::Of<int64_t>({11}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0}));
  EXPECT_TRUE(Throws([&] { gpu_.RunNet("net"); },
                     {"SparseLengthsSum", "index 7 at position 7 is outside the 7 rows"}));
  for (size_t i = 0; i < before.size(); ++i) EXPECT_EQ(gpu_.FetchBlob(weights_[i]), before[i]);

  // The counter on the CPU has not waited to hear of the fault.
  EXPECT_EQ(gpu_.FetchBlob("iteration"), Tensor::Of<int64_t>({1}, {2}));
  Feed("iteration", cpu_.FetchBlob("iteration"));
  FeedBatch(3);
  StepAndCompare();
}

INSTANTIATE_TEST_SUITE_P(Gpu, GpuDlrm,
                         testing::Values("ScatterWeightedSum", "SparseAdagrad",
                                         "RowWiseSparseAdagrad"),
                         [](const auto& optimizer) { return optimizer.param; });

// The only wait is the one that ends the run, although a check is pending when Iter counts.
TEST(GpuSchedule, ReachesTheGpuWithoutAWait) {
  if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
  Workspace workspace;
  workspace.FeedBlob("X", Floats({2}, {1, 2}), TestDevice());
  workspace.FeedBlob("n", Tensor::Of<int32_t>({1}, {2}), TestDevice());
  workspace.FeedBlob("t", Tensor(DType::kInt64, {1}));
  const auto waits_of = [&](const std::vector<std::string>& lines) -> std::optional<int64_t> {
    NetDef net = Net(lines);
    net.set_name(std::to_string(lines.size()));
    workspace.CreateNet(net);
    workspace.RunNet(net.name());
    const std::optional<simt::Counters> before = simt::ReadCounters();
    workspace.RunNet(net.name());
    return before ? std::optional((*simt::ReadCounters() - *before).waits) : std::nullopt;
  };
  const std::optional<int64_t> waits =
      waits_of({"LengthsSum X,n -> sum", "Iter t -> t",
                "LearningRate t -> rate base_lr=1.0 policy=exp gamma=0.5", "Mul sum,rate -> Y"});
  EXPECT_EQ(workspace.FetchBlob("Y"), Floats({1}, {0.75}));
  EXPECT_EQ(waits, waits_of({"LengthsSum X,n -> sum"}));
}

// As Caffe2's layers write it: each sample has lists of ids under keys, and the net picks one list.
TEST(GpuRanker, AgreesWithTheCpuInAWorkspaceAndAPredictor) {
  if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
  const NetDef init =
      Net({"GivenTensorIntFill -> no_range shape=[2] values=[0,0]",
           "GivenTensorFill -> table shape=[3,2] values=[1.0,2.0,3.5,-1.0,0.5,4.0]"});
  const NetDef net = Net(
      {"LengthsToRanges list_lengths -> lists",
       "SparseToDenseMask keys,lists,no_range,key_counts -> ranges mask=[4]",
       "GatherRanges all_ids,ranges -> ids,lengths", "LengthsToWeights lengths -> weights",
       "SparseLengthsWeightedSum table,weights,ids,lengths -> sum", "Gather table,ids -> rows",
       "LengthsToSegmentIds lengths -> segments", "SortedSegmentRangeMax rows,segments -> greatest",
       "Concat sum,greatest -> Y,sizes axis=1"});
  // The shapes stay, while the number of ids that are picked does not.
  const auto inputs = [](const std::vector<int32_t>& list_lengths, int64_t last_id) {
    return std::map<std::string, Tensor>{
        {"key_counts", Tensor::Of<int32_t>({2}, {2, 1})},
        {"keys", Tensor::Of<int32_t>({3}, {9, 4, 4})},
        {"list_lengths", Tensor::Of<int32_t>({3}, list_lengths)},
        {"all_ids", Tensor::Of<int64_t>({5}, {0, 2, 1, 1, last_id})}};
  };
  const auto in_workspace = [&](const NetDef& def, const std::map<std::string, Tensor>& given) {
    Workspace workspace;
    workspace.RunNetOnce(init);
    for (const auto& [name, tensor] : given) workspace.FeedBlob(name, tensor);
    workspace.RunNetOnce(def);
    for (const OperatorDef& op : def.op())
      EXPECT_EQ(workspace.DeviceOf(op.output(0)).is_cuda(), op.has_device_option()) << op.type();
    return workspace.FetchBlob("Y");
  };
  NetDef served = net;
  served.add_external_output("Y");
  Predictor predictor(init, served);
  for (const std::vector<int32_t>& lengths : {std::vector{1, 2, 2}, {3, 1, 1}, {0, 4, 1}}) {
    const Array expected(in_workspace(OnTheCpu(net), inputs(lengths, 0)));
    ExpectNear(in_workspace(net, inputs(lengths, 0)), expected);
    ExpectNear(predictor.RunByName(inputs(lengths, 0))[0].To({}), expected);
    // The fault empties what follows, and the shapes that then disagree must not hide it.
    const std::vector<std::string> words = {"SparseLengthsWeightedSum", "index 3"};
    EXPECT_TRUE(Throws([&] { in_workspace(net, inputs(lengths, 3)); }, words));
    EXPECT_TRUE(Throws([&] { predictor.RunByName(inputs(lengths, 3)); }, words));
  }
  ExpectNoFallback();
}

// Here the shapes give every size, so the checks, the scan and the sort all join the graph.
TEST(GpuRanker, IsOneGraphIfNoValueDecidesAShape) {
  if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
  const NetDef init = Net({"GivenTensorFill -> table shape=[3] values=[1.0,10.0,100.0]",
                           "ConstantFill -> absent shape=[1] value=0.5"});
  NetDef net = Net({"SparseLengthsSum table,ids,lengths -> sums", "Gather table,ids -> rows",
                    "UnsortedSegmentSum rows,ids -> totals num_segments=3",
                    "SparseToDenseMask ids,rows,absent -> found mask=[2,1]",
                    "Concat sums,totals,found -> Y,sizes axis=0"});
  net.add_external_output("Y");
  Predictor predictor(init, net);
  const auto run = [&](const std::vector<int32_t>& ids, const std::vector<int32_t>& lengths) {
    return predictor.RunByName({{"ids", Tensor::Of<int32_t>({3}, ids)},
                                {"lengths", Tensor::Of<int32_t>({2}, lengths)}})[0];
  };
  for (int call = 0; call < 3; ++call)
    EXPECT_EQ(run({0, 1, 1}, {1, 2}), Floats({7}, {1, 20, 1, 20, 0, 0.5, 10}));
  EXPECT_TRUE(Throws([&] { run({0, 1, 1}, {1, 1}); }, {"the lengths add up to 2"}));

  const std::optional<simt::Counters> before = simt::ReadCounters();
  EXPECT_EQ(run({2, 0, 2}, {3, 0}), Floats({7}, {201, 0, 1, 0, 200, 100, 0.5}));
  if (!before) return;
  const simt::Counters made = *simt::ReadCounters() - *before;
  EXPECT_EQ(made.graph_launches, 1);
  EXPECT_EQ(made.kernel_launches, 0);
  EXPECT_EQ(made.waits, 1);
}

}  // namespace
}  // namespace doppio::test
