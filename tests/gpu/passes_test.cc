// What the passes make of nets on a GPU, against the same nets as written on the CPU. These only
// run with --device=cuda.
#include <cmath>

#include "doppio/base/text.h"
#include "doppio/runtime/net/placement.h"
#include "doppio/runtime/op/arguments.h"
#include "doppio/tests/support/operator_case.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

class GpuPasses : public testing::Test {
 protected:
  using Lines = std::vector<std::string>;

  void SetUp() override {
    if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
    const std::map<std::string, Shape> shapes = {
        {"w", {4, 4, 3, 3}}, {"w1", {4, 4, 1, 1}}, {"wd", {4, 1, 3, 3}}, {"wg", {4, 2, 3, 3}},
        {"wl", {4, 4, 3}},   {"wf", {3, 5}},       {"wt", {5, 3}},       {"wq", {16, 5}},
        {"wk", {5, 32}},     {"b", {4}},           {"c", {4, 1, 1}},     {"f", {3}},
        {"row", {5}},        {"eight", {8}}};
    for (const auto& [name, shape] : shapes) AddWeight(name, random_.Values(shape));
    AddWeight("variance", random_.Positive({4}));
  }

  // The init net leaves it on the GPU.
  void AddWeight(const std::string& name, const Array& value) {
    OperatorDef& fill = *init_.add_op() = Op("GivenTensorFill -> " + name);
    internal::ResetArgument(fill, "shape")
        .mutable_ints()
        ->Add(value.shape.begin(), value.shape.end());
    Argument& values = internal::ResetArgument(fill, "values");
    for (const double v : value.values) values.add_floats(static_cast<float>(v));
  }

  Tensor OnTheCpu(NetDef net, const Tensor& x) const {
    NetDef init = init_;
    for (NetDef* each : {&init, &net}) internal::PlaceOn({}, *each);
    for (OperatorDef& op : *net.mutable_op()) op.set_engine("DIRECT");
    Workspace workspace;
    workspace.FeedBlob("x", x);
    workspace.RunNetOnce(init);
    workspace.RunNetOnce(net);
    return workspace.FetchBlob("y");
  }

  // Expects the CPU's "y" for each "x". Returns the steps, each with its precision if that is lower
  // and with "@cpu" if it ran there.
  std::string Steps(NetDef net, const std::vector<Array>& inputs,
                    const PrecisionOptions& options = {}, double tolerance = 1e-5) const {
    net.add_external_output("y");
    Predictor predictor(init_, net, options);
    for (const Array& x : inputs) {
      ExpectNear(predictor.Run({x.ToTensor()}).at(0), Array(OnTheCpu(net, x.ToTensor())),
                 tolerance);
    }
    const Profile profile = predictor.Benchmark({{"x", inputs[0].ToTensor()}},
                                                {.warmup = 0, .iterations = 1, .roofline = false});
    ExpectNoFallback();
    Lines steps;
    for (const OperatorProfile& op : profile.operators) {
      std::string& step = steps.emplace_back(op.type);
      if (op.precision != DType::kFloat32) step += ":" + std::string(ToString(op.precision));
      if (!op.device.is_cuda()) step += "@cpu";
    }
    return internal::Join(steps, " ");
  }

  std::string Steps(const Lines& lines) { return Steps(Net(lines), Images()); }

  std::vector<Array> Images() {
    return {random_.Values({2, 4, 6, 5}), random_.Values({1, 4, 3, 5}), Array({0, 4, 3, 5})};
  }

  static NetDef WithTf32(NetDef net) {
    Argument& arg = *net.add_arg();
    arg.set_name("allow_tf32");
    arg.set_i(1);
    return net;
  }

  static constexpr const char* kNorm = "SpatialBN y,b,b,b,variance -> y is_test=1";

  Random random_;
  NetDef init_;
};

TEST_F(GpuPasses, AConvolutionTakesInItsNormResidualAndClampWithChannelsFirst) {
  EXPECT_EQ(Steps({"Conv x,w,b -> y pad=1", kNorm, "Sum y,x -> y", "Relu y -> y"}),
            "Conv+SpatialBN+Sum+Relu");
  EXPECT_EQ(
      Steps({"Relu x -> r", "Conv r,wg -> y group=2 pads=[0,2,2,0]", "Mul y,c -> y",
             "Add y,b -> y broadcast=1 axis=1", "Add r,y -> y", "Clip y -> y min=-1.0 max=2.0"}),
      "Relu Conv+Mul+Add+Add+Clip");
  EXPECT_EQ(Steps(Lines{"Conv x,w1 -> y"}), "Conv");
  EXPECT_EQ(Steps(Net({"Conv x,wl,b -> y stride=2", kNorm}), {random_.Values({2, 4, 7})}),
            "Conv+SpatialBN");
}

TEST_F(GpuPasses, AStyleTransferNetStartsOnTheGpu) {
  const std::string first = "PackedInt8BGRANHWCToNCHWCStylizerPreprocess";
  const NetDef net = Net({first + " x,f -> y noise_size=7 noise_std=3.0"});
  const std::vector<Array> images = {random_.Below(256, {2, 3, 5, 4}, DType::kUInt8)};
  EXPECT_EQ(Steps(net, images), first);
  AddWeight("__CAFFE2_STYLIZER_NOISE__", random_.Values({11}));
  EXPECT_EQ(Steps(net, images), first);
}

TEST_F(GpuPasses, AFactorAlongAnotherAxisIsNoScale) {
  const std::vector<Array> square = {random_.Values({1, 4, 4, 4})};
  EXPECT_EQ(Steps(Net({"Conv x,w1 -> y", "Mul y,b -> y"}), square), "Conv Mul");
  EXPECT_EQ(Steps(Net({"Conv x,w1 -> y", kNorm + std::string(" order=NHWC")}), square),
            "Conv SpatialBN");
}

TEST_F(GpuPasses, AResidualMayBroadcastEitherWay) {
  EXPECT_EQ(Steps({"Conv x,w1 -> y", "Add y,row -> y", "Relu y -> y"}), "Conv+Add+Relu");
  EXPECT_EQ(Steps({"AveragePool x -> y global_pooling=1", "Conv y,w1,b -> z", "Add x,z -> y"}),
            "AveragePool Conv+Add");
  EXPECT_EQ(Steps({"ReduceSum x -> s axes=[3]", "FC x,wf -> y axis=3", "Add y,s -> y"}),
            "ReduceSum FC+Add");
}

TEST_F(GpuPasses, ChannelsAreLastForTensorCoresAndForDepthwiseLayers) {
  EXPECT_EQ(Steps(WithTf32(Net({"Conv x,w,b -> y pad=1", kNorm, "MaxPool y -> y kernel=2",
                                "LRN y -> y size=3 alpha=0.1 beta=0.75", "Conv y,w1 -> z",
                                "Concat y,z -> y", "InstanceNorm y,eight,eight -> y"})),
                  Images(), {}, 1e-2),
            "ToChannelsLast Conv+SpatialBN MaxPool LRN Conv Concat InstanceNorm ToChannelsFirst");
  EXPECT_EQ(Steps({"Conv x,w1,b -> y", "Relu y -> y", "Conv y,wd -> y group=4 pad=1",
                   "Conv y,w1 -> y", "Sum y,x -> y", "ConvTranspose y,w,b -> y stride=2", kNorm}),
            "ToChannelsLast Conv+Relu Conv Conv+Sum ConvTranspose+SpatialBN ToChannelsFirst");
}

TEST_F(GpuPasses, ProductsWithConstantsBecomeLayers) {
  EXPECT_EQ(Steps({"FC x,wf,f -> y axis=3", "Mul y,f -> y", "Relu y -> y"}), "FC+Mul+Relu");
  EXPECT_EQ(Steps({"BatchMatMul x,wt -> z broadcast=1", "FC x,wf -> y axis=3", "Add y,z -> y"}),
            "BatchMatMul FC+Add");
  EXPECT_EQ(Steps({"Transpose wf -> t", "BatchMatMul x,t -> y broadcast=1", "Add y,f -> y"}),
            "Transpose+BatchMatMul+Add");
}

TEST_F(GpuPasses, QueriesAndKeysAreOneProduct) {
  EXPECT_EQ(Steps(Net({"FC x,wq -> q axis=3", "FCTransposed x,wk -> k axis=3",
                       "Reshape q -> q,old shape=[-1,1,16]", "Reshape k -> k,old shape=[-1,2,16]",
                       "Mul q,k -> y"}),
                  {random_.Values({2, 4, 3, 5})}),
            "FC+FCTransposed Split Reshape Reshape Mul");
}

TEST_F(GpuPasses, ANaNPassesThroughTheClamp) {
  Array x = random_.Values({1, 4, 6, 5});
  x[{0, 1, 2, 3}] = std::nan("");
  for (const char* layer : {"Conv x,w,b -> y", "Conv x,wd,b -> y group=4", "FC x,wf -> y axis=3"}) {
    for (const char* clamp : {"Relu y -> y", "Clip y -> y min=-1.0 max=1.0"})
      EXPECT_NE(Steps(Net({layer, clamp}), {x}).find('+'), std::string::npos) << layer;
  }
}

TEST_F(GpuPasses, ConstantsAreFoldedOnce) {
  EXPECT_EQ(Steps({"Sqrt variance -> root", "Mul root,b -> shift", "Conv x,w1,shift -> y"}),
            "Conv");
}

TEST_F(GpuPasses, NothingFusesAcrossDevices) {
  NetDef net = Net({"FC x,wf -> y axis=3", "Relu y -> y", "FC y,wt -> y axis=3", "Relu y -> y",
                    "FC y,wf -> y axis=3", "Relu y -> y"});
  for (const int op : {1, 2, 3}) net.mutable_op(op)->clear_device_option();
  EXPECT_EQ(Steps(net, Images()), "FC Relu@cpu FC+Relu@cpu FC+Relu");
}

TEST_F(GpuPasses, PrunedWeightsStayDense) {
  Array pruned({64, 64});
  for (int64_t i = 0; i < 64; ++i) pruned[{i, i * 7 % 64}] = 2;
  AddWeight("pruned", pruned);
  EXPECT_EQ(Steps(Net({"FC x,pruned -> y", "Relu y -> y"}), {random_.Values({3, 64})}), "FC+Relu");
}

TEST_F(GpuPasses, SixteenBitsKeepTheirErrorBounds) {
  const Lines lines = {"Conv x,w,b -> y pad=1",
                       kNorm,
                       "Conv y,wd -> y group=4 pad=1",
                       "Conv y,wg -> y group=2 pad=1",
                       "Conv y,w1 -> y",
                       "FC y,wf -> y axis=3"};
  EXPECT_EQ(Steps(Net(lines), Images(), {Precision::kFloat16}, 2e-3),
            "ToChannelsLast Conv+SpatialBN:float16 Conv Conv:float16 Conv:float16 ToChannelsFirst "
            "FC:float16");
  EXPECT_EQ(Steps(Net(lines), Images(), {Precision::kBFloat16, {"SpatialBN", "FC"}}, 2e-2),
            "ToChannelsLast Conv+SpatialBN Conv Conv:bfloat16 Conv:bfloat16 ToChannelsFirst FC");
}

TEST_F(GpuPasses, OnlyTheOperandsAreRounded) {
  AddWeight("pair", Array({1, 2}, {2049, 1}));
  AddWeight("huge", Array({1, 2}, {70001, 1}));
  const auto product = [&](const std::string& w, const PrecisionOptions& options) {
    Predictor predictor(init_, Net({"FC x," + w + " -> y"}), options);
    return predictor.Run({Floats({1, 2}, {64, 257})}).at(0).values<float>()[0];
  };
  EXPECT_EQ(product("pair", {}), 64 * 2049 + 257);
  EXPECT_EQ(product("pair", {Precision::kFloat16}), 64 * 2048 + 257);
  EXPECT_EQ(product("pair", {Precision::kBFloat16}), 64 * 2048 + 256);
  EXPECT_EQ(product("pair", {Precision::kFloat16, {"y"}}), 64 * 2049 + 257);
  EXPECT_EQ(product("huge", {Precision::kFloat16}), 64 * 70001 + 257);
}

}  // namespace
}  // namespace doppio::test
