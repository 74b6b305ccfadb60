// A Predictor packs pruned weights for the sparse product.
#include "doppio/tests/support/optimized.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

Optimized CheckPruned(const std::vector<std::string>& lines, const Shape& w,
                      const std::vector<Shape>& x_shapes) {
  return CheckOptimized(Net(lines), {{"w_pruned", w}, {"w", w}, {"b", {130}}, {"positive", {130}}},
                        x_shapes, {"y"});
}

TEST(PrunedLayers, EveryProductWithConstantWeightsIsSparse) {
  const std::vector<Shape> matrices = {{1, 300}, {37, 300}, {0, 300}, {5, 300}};
  const auto types = [](const std::string& op, const Shape& w, const std::vector<Shape>& shapes) {
    return CheckPruned({op}, w, shapes).types;
  };
  EXPECT_EQ(types("FC x,w_pruned,b -> y", {130, 300}, matrices), "SparseFC");
  EXPECT_EQ(types("FC x,w_pruned -> y axis=2 axis_w=2", {2, 65, 300}, {{2, 3, 100, 3}}),
            "SparseFC");
  EXPECT_EQ(types("FCTransposed x,w_pruned,b -> y", {300, 130}, matrices), "SparseFC");
  EXPECT_EQ(types("MatMul x,w_pruned -> y", {300, 130}, matrices), "SparseFC");
  EXPECT_EQ(types("MatMul x,w_pruned -> y trans_b=1 axis_a=2", {130, 300}, {{2, 3, 300}}),
            "SparseFC");
  EXPECT_EQ(types("BatchMatMul x,w_pruned -> y broadcast=1", {300, 130}, {{2, 3, 300}}),
            "SparseFC");
  EXPECT_EQ(types("BatchMatMul x,w_pruned -> y broadcast=1", {300, 130}, {{300}}), "SparseFC");

  EXPECT_EQ(types("FC x,w,b -> y", {130, 300}, matrices), "PackedFC");
  EXPECT_EQ(types("MatMul x,w_pruned -> y trans_a=1", {300, 130}, {{300, 2}}), "MatMul");
  EXPECT_EQ(types("BatchMatMul x,w_pruned -> y", {2, 300, 130}, {{2, 3, 300}}), "BatchMatMul");
}

TEST(PrunedLayers, PointwiseConvolutionsAreSparse) {
  for (const std::string args : {"", "stride=2", "pads=[1,0,2,1] strides=[1,3]"}) {
    EXPECT_EQ(CheckPruned({"Conv x,w_pruned,b -> y " + args}, {130, 200, 1, 1},
                          {{2, 200, 5, 7}, {1, 200, 1, 1}, {0, 200, 3, 3}})
                  .types,
              "ToChannelsLast SparseConv ToChannelsFirst");
  }
  EXPECT_EQ(
      CheckPruned({"Conv x,w_pruned -> y order=NHWC"}, {130, 1, 1, 200}, {{1, 3, 3, 200}}).types,
      "SparseConv");
  EXPECT_EQ(
      CheckPruned({"Conv x,w_pruned -> y order=NHWC group=2"}, {130, 1, 1, 200}, {{1, 3, 3, 400}})
          .types,
      "PackedConv");
}

TEST(PrunedLayers, TakeTheSameEpilogues) {
  EXPECT_EQ(CheckPruned({"MatMul x,w_pruned -> t", "Add t,b -> t", "Add t,x -> t", "Relu t -> y"},
                        {130, 130}, {{1, 130}, {35, 130}})
                .steps,
            "MatMul+Add+Add+Relu");
  EXPECT_EQ(CheckPruned({"Conv x,w_pruned -> t order=NHWC",
                         "SpatialBN t,b,b,b,positive -> t order=NHWC is_test=1", "Sum t,x -> t",
                         "Clip t -> y min=-1.0 max=2.0"},
                        {130, 1, 1, 130}, {{2, 3, 7, 130}})
                .steps,
            "Conv+SpatialBN+Sum+Clip");
  EXPECT_EQ(CheckPruned({"ReduceMean x -> mean axes=[1]", "FC x,w_pruned -> t", "Add t,mean -> t",
                         "Relu t -> y"},
                        {130, 130}, {{3, 130}})
                .steps,
            "ReduceMean FC+Add+Relu");
}

// An init net for the weight w, of which the share `zeros` is pruned, and for its parts.
NetDef PrunedInit(double zeros, const std::string& to = "FLOAT") {
  return Net({"UniformFill -> u shape=[128,512]", "GaussianFill -> w shape=[128,512]",
              fmt::format("ConstantFill -> cut shape=[1] value={:.2f}", zeros), "GE u,cut -> keep",
              "Cast keep -> keep to=FLOAT", "Mul w,keep -> w", "Cast w -> stored to=" + to,
              "BitmaskCompress stored -> v,m,o,s", "GaussianFill -> b shape=[128]"});
}

TEST(PrunedLayers, APredictorKeepsOneLayoutAndCanGiveTheWeightsBack) {
  for (const auto& [layer, zeros, to, kernel] :
       {std::tuple("FC x,w,b -> y axis=-1", 0.95, "FLOAT", "sparse"),
        {"BitmaskFC x,v,m,o,s,b -> y axis=-1", 0.95, "FLOAT16", "sparse"},
        {"BitmaskFC x,v,m,o,s,b -> y axis=-1", 0.1, "FLOAT16", "packed"}}) {
    SCOPED_TRACE(layer);
    NetDef init = PrunedInit(zeros, to);
    init.mutable_device_option()->set_random_seed(1);
    const NetDef net = Net({layer, "Relu y -> y"});
    Workspace plain;
    plain.RunNetOnce(init);
    Predictor predictor(init, net);
    Random random;
    // Another rank compiles the net again, from the weights that were freed.
    for (const Shape& shape : {Shape{1, 512}, Shape{20, 512}, Shape{2, 3, 512}}) {
      const Tensor x = random.Values(shape).ToTensor();
      plain.FeedBlob("x", x);
      plain.RunNetOnce(net);
      ExpectNear(predictor.RunByName({{"x", x}})[0], Array(plain.PeekBlob("y")), 1e-5);
      const Profile profile =
          predictor.Benchmark({{"x", x}}, {.warmup = 0, .iterations = 1, .roofline = false});
      ASSERT_EQ(profile.operators.size(), 1);
      EXPECT_EQ(profile.operators[0].kernel, kernel);
      if (zeros < 0.5) continue;
      const int64_t weights = plain.PeekBlob("v").shape().elements();
      EXPECT_EQ(profile.operators[0].flops, shape.elements() / 512 * (2 * weights + 128));
      EXPECT_LT(profile.memory.weights, x.spec().bytes() + 8 * weights);
    }
  }
}

TEST(PrunedLayers, ABitmaskFCWithFewZerosStaysCompressedInALargeModel) {
  NetDef init = PrunedInit(0.3);
  *init.add_op() = Op("ConstantFill -> table shape=[17000,512] value=1.0");
  init.mutable_device_option()->set_random_seed(1);
  const NetDef net = Net({"Gather table,ids -> x", "BitmaskFC x,v,m,o,s,b -> y"});
  const Tensor ids(DType::kInt32, {40});
  Workspace plain;
  plain.RunNetOnce(init);
  plain.FeedBlob("ids", ids);
  plain.RunNetOnce(net);
  Predictor predictor(init, net);
  ExpectNear(predictor.RunByName({{"ids", ids}})[0], Array(plain.PeekBlob("y")), 1e-5);
  const Profile profile =
      predictor.Benchmark({{"ids", ids}}, {.warmup = 0, .iterations = 1, .roofline = false});
  EXPECT_EQ(profile.operators.back().kernel, "panels");
}

TEST(PrunedLayers, PartsThatChangeAtEveryCallAreNotPacked) {
  Predictor predictor(Net({}), Net({"BitmaskCompress w -> v,m,o,s", "BitmaskFC x,v,m,o,s -> y"}));
  Tensor w = Zeros({64, 64});
  w.values<float>()[65] = 3;
  const Tensor x = Floats({1, 64}, std::vector<float>(64, 2));
  EXPECT_EQ(predictor.RunByName({{"x", x}, {"w", w}})[0].values<float>()[1], 6);
  const Profile profile =
      predictor.Benchmark({{"x", x}, {"w", w}}, {.warmup = 0, .iterations = 1, .roofline = false});
  EXPECT_EQ(profile.operators.back().kernel, "in registers");
}

// Compressing again would drop those zeros, and so give a bitmask that the other layer cannot use.
TEST(PrunedLayers, PartsWithZerosAmongTheirValuesAreNotFreed) {
  NetDef init = PrunedInit(0.95);
  *init.add_op() = Op("Relu v -> some");
  Predictor predictor(
      init, Net({"BitmaskFC x,v,m,o,s -> y axis=-1", "BitmaskFC x,some,m,o,s -> z axis=-1"}));
  Tensor x = Random().Values({1, 512}).ToTensor();
  const std::vector<Tensor> first = predictor.RunByName({{"x", x}});
  x.Resize({x.dtype(), {1, 1, 512}});
  const std::vector<Tensor> second = predictor.RunByName({{"x", x}});
  for (size_t i = 0; i < 2; ++i) ExpectNear(second[i], Reshaped(Array(first[i]), {1, 1, 128}));
}

TEST(PrunedLayers, APredictorNamesAPartThatIsWrong) {
  NetDef init = PrunedInit(0.9);
  *init.add_op() = Op("Add o,o -> o");
  Predictor predictor(init, Net({"BitmaskFC x,v,m,o,s -> y"}));
  EXPECT_TRUE(Throws(
      [&] {
        predictor.RunByName({{"x", Zeros({9, 512})}});
      },
      {"BitmaskFC", "row_offsets[1]"}));
}

}  // namespace
}  // namespace doppio::test
