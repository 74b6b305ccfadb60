// A few very long rows, which a GPU splits among its blocks, against the CPU. Only with
// --device=cuda.
#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

class GpuSplitRows : public testing::Test {
 protected:
  static constexpr int64_t kLength = 49'157;

  void SetUp() override {
    if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
  }

  // Every line must split its rows, and give the CPU's results with the same bits each time.
  static void Compare(const std::vector<std::string>& lines,
                      const std::map<std::string, Array>& inputs) {
    SCOPED_TRACE(lines[0]);
    NetDef net = Net(lines);
    Workspace gpu;
    Workspace cpu;
    const auto feed = [&](Workspace& workspace) {
      for (const auto& [name, array] : inputs) workspace.FeedBlob(name, array.ToTensor());
    };
    feed(gpu);
    gpu.CreateNet(net);
    const auto sampler = std::make_shared<Sampler>(1);
    gpu.RunNet("net");
    std::map<std::string, Array> first;
    for (const OperatorDef& op : net.op()) {
      for (const std::string& name : op.output()) first.emplace(name, gpu.PeekBlob(name));
    }
    feed(gpu);
    gpu.Observe("net", sampler);
    gpu.RunNet("net");
    for (const OperatorProfile& op : sampler->profile().operators)
      EXPECT_TRUE(op.kernel.ends_with("in parts")) << op.type << " ran " << op.kernel;

    for (OperatorDef& op : *net.mutable_op()) op.clear_device_option();
    feed(cpu);
    cpu.RunNetOnce(net);
    for (const auto& [name, values] : first) {
      SCOPED_TRACE(name);
      ExpectNear(gpu.PeekBlob(name), values, 0);
      const bool is_half = values.dtype == DType::kFloat16;
      ExpectNear(gpu.PeekBlob(name), Array(cpu.PeekBlob(name)), is_half ? 2e-3 : 2e-5);
    }
  }

  // A few logits stand out, so that probabilities are large beside the tolerance.
  Array Logits(const Shape& shape, DType dtype = DType::kFloat32) {
    Array x = random_.Values(shape, dtype);
    for (int i = 0; i < 24; ++i) x.values[random_.Between(0, shape.elements() - 1)] = 9 + i / 16.0;
    x.values.back() = 10.25;
    return x;
  }

  Random random_;
};

TEST_F(GpuSplitRows, EachMappingWithItsGradientInPlace) {
  const std::map<std::string, Array> inputs = {{"X", Logits({1, kLength})},
                                               {"dY", random_.Values({1, kLength})}};
  for (const std::string type : {"Softmax", "Sparsemax", "Entmax15", "BudgetBisect"})
    Compare({type + " X -> X", type + "Gradient X,dY -> dY"}, inputs);
}

TEST_F(GpuSplitRows, StridedRowsWithAlphasOfTheirOwn) {
  const Shape shape = {kLength, 2};
  Compare({"EntmaxBisect X,alpha -> Y axis=0", "EntmaxBisectGradient Y,dY,alpha -> dX,dA axis=0"},
          {{"X", Logits(shape, DType::kFloat64)},
           {"dY", random_.Values(shape, DType::kFloat64)},
           {"alpha", Array({1, 2}, {1.25, 2.5}, DType::kFloat64)}});
}

TEST_F(GpuSplitRows, MasksNaNsAndInfinitiesStayInTheirRows) {
  Array masked = Logits({2, kLength});
  std::fill_n(masked.values.begin(), kLength * 7 / 4, -INFINITY);
  Array invalid = Logits({2, kLength});
  invalid[{0, 40'000}] = NAN;
  invalid[{1, 7}] = INFINITY;
  for (const std::string type : {"Softmax", "Entmax15"}) {
    Compare({type + " X -> Y", type + "Gradient Y,dY -> dX"},
            {{"X", masked}, {"dY", random_.Values(masked.shape)}});
    Compare({type + " X -> Y"}, {{"X", invalid}});
  }
}

TEST_F(GpuSplitRows, ALossOfHalves) {
  Compare({"SparsemaxLoss X,labels -> loss,P"},
          {{"X", Logits({2, kLength}, DType::kFloat16)},
           {"labels", Array({2}, {5, kLength - 1}, DType::kInt32)}});
  const Tensor x = Logits({1, kLength}).ToTensor();
  EXPECT_TRUE(Throws(
      [&] {
        Results("SparsemaxLoss", {x, Tensor::Of<int32_t>({1}, {kLength})}, 2);
      },
      {"label of row 0 is 49157"}));
}

}  // namespace
}  // namespace doppio::test
