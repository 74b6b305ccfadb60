// One compiled net takes inputs of any size, and reshapes move no bytes.
#include <set>

#include "doppio/tests/support/optimized.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

// Copies X, and counts what is done for it.
struct TestSpy {
  static constexpr std::string_view kName = "TestSpy";
  static constexpr std::string_view kDoc = "Copies X, and packs W.";
  static inline int parsed = 0;
  static inline int packed = 0;
  static inline const void* read_at = nullptr;
  static inline const void* wrote_at = nullptr;
  bool late = false;

  static void Register() {
    if (!IsOperator(kName)) RegisterOperator<TestSpy>();
  }

  struct Params {
    Shape shape;
    bool late;
    bool packs;
  };

  void Describe(Schema& op) {
    ++parsed;
    op.Input("X", kFloat32, "Any shape.");
    op.OptionalInput("W", kFloat32, "Any shape.");
    op.Output("Y", "Equal to X.");
    op.Arg("late", late, "Whether only the kernel tells Y's shape.");
  }
  Params Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    late ? io.SetLateOutput(0, x.dtype) : io.SetOutput(0, x.dtype, x.shape);
    return {x.shape, late, io.input(1).present};
  }
  static Kernel Cpu(const Params& params, const CpuDevice&) {
    Kernel kernel = {"copy", [params](const Buffers& io) {
                       void* y = params.late ? io.late->Resize(0, params.shape) : io.outputs[0];
                       std::copy_n(io.in<float>(0), params.shape.elements(),
                                   static_cast<float*>(y));
                       read_at = io.inputs[0];
                       wrote_at = y;
                     }};
    if (params.packs) kernel.packing = {1, 64, [](const Buffers&) { ++packed; }, "any shape"};
    return kernel;
  }
};

const std::map<std::string, Shape> kSmallWeights = {
    {"w", {4, 4, 3, 3}}, {"w1", {4, 4, 1, 1}}, {"wd", {4, 1, 3, 3}}, {"wf", {3, 4}},
    {"b", {4}},          {"positive", {4}},    {"f", {3}},           {"row", {6}}};

std::string StepsOf(const std::vector<std::string>& lines, const std::vector<Shape>& shapes,
                    const Names& outputs = {"y"}) {
  TestSpy::Register();
  return CheckOptimized(Net(lines), kSmallWeights, shapes, outputs).steps;
}

TEST(AnyShape, APredictorCompilesAndPacksOnceFor200Shapes) {
  TestSpy::Register();
  NetDef init =
      Net({"GaussianFill -> w shape=[32,3,3,3] std=0.2",
           "GaussianFill -> w3 shape=[32,32,3,3] std=0.06",
           "GaussianFill -> w1 shape=[32,32,1,1] std=0.2",
           "GaussianFill -> wd shape=[32,1,3,3] std=0.3", "GaussianFill -> wf shape=[5,32] std=0.2",
           "UniformFill -> v shape=[32] min=0.5 max=1.0",
           "GivenTensorInt64Fill -> rest shape=[1] values=[-1]"});
  init.mutable_device_option()->set_random_seed(1);
  const NetDef net =
      Net({"Conv x,w,v -> a pad=1", "SpatialBN a,v,v,v,v -> a is_test=1", "Relu a -> a",
           "Conv a,w3 -> b pad=1", "Add b,a -> b", "Conv b,w1 -> c", "Relu c -> c",
           "Conv c,wd -> c pad=1 group=32", "Conv c,w1 -> c", "AveragePool c -> d global_pooling=1",
           "Shape x -> n axes=[0]", "Concat n,rest -> s axis=0", "Reshape d,s -> e", "FC e,wf -> f",
           "TestSpy f,v -> y"});
  Random random;
  Workspace workspace;
  workspace.RunNetOnce(init);
  std::vector<std::pair<Tensor, Array>> cases;
  for (int64_t i = 0; i < 200; ++i) {
    const Tensor x = random.Values({5 - i % 5, 3, 24 - i / 5 % 8 * 3, 21 - i / 40 * 5}).ToTensor();
    workspace.FeedBlob("x", x);
    workspace.RunNetOnce(net);
    cases.emplace_back(x, Array(workspace.PeekBlob("y")));
  }

  Predictor predictor(init, net);
  TestSpy::packed = 0;
  predictor.Run({cases[0].first});
  const int parsed = TestSpy::parsed;
  std::vector<size_t> bytes;
  for (int sweep = 0; sweep < 2; ++sweep) {
    for (const auto& [x, y] : cases) ExpectNear(predictor.Run({x})[0], y, 1e-4);
    bytes.push_back(internal::CurrentMemoryUse().bytes);
  }
  EXPECT_EQ(TestSpy::parsed, parsed);
  EXPECT_EQ(TestSpy::packed, 1);
  EXPECT_EQ(bytes[1], bytes[0]);
}

// A kernel that named no layout would pack again for every shape.
TEST(AnyShape, EachConvolutionPacksOneLayoutForAllShapes) {
  Workspace workspace;
  workspace.FeedBlob("w", Zeros({64, 64, 3, 3}));
  workspace.FeedBlob("narrow", Zeros({64, 4, 3, 3}));
  workspace.FeedBlob("x", Zeros({1, 64, 3, 3}));
  const NetDef net = Net({"Conv x,w -> a pad=1", "Conv a,narrow -> b pad=1 group=16",
                          "ConvTranspose b,narrow -> y stride=2"});
  internal::Environment& host = internal::EnvironmentOf(workspace);
  internal::FrozenWeights weights(*host.blobs);
  internal::CompiledNet compiled(
      std::make_shared<internal::CompiledGraph>(net, Names{"x"}, Names{"y"}, host, weights), host);
  std::map<std::string, std::set<std::string>> layouts;
  for (int64_t side = 1; side <= 30; ++side) {
    workspace.FeedBlob("x", Zeros({1, 64, side, side}));
    compiled.Prepare();
    compiled.net().Run();
    for (const internal::Step& step : compiled.net().steps()) {
      if (const auto& packing = step.prepared().kernel.packing)
        layouts[step.op().label()].insert(packing->layout);
    }
    EXPECT_EQ(layouts.size(), 3) << "the first shape packs everything";
  }
  for (const auto& [step, names] : layouts) {
    EXPECT_FALSE(names.contains("")) << step;
    EXPECT_EQ(names.size(), 1) << step;
  }
}

TEST(AnyShape, AValueOfUnknownShapeStopsNoPassBeforeOrAfterIt) {
  const std::vector<std::string> block = {"Conv x,w,b -> y pad=1",
                                          "SpatialBN y,b,b,b,positive -> y is_test=1",
                                          "Mul y,b -> y broadcast=1 axis=1",
                                          "Relu y -> y",
                                          "Dropout y -> y,mask is_test=1",
                                          "MaxPool y -> p kernel=3 pad=1",
                                          "Conv p,w1 -> y",
                                          "Add y,p -> y",
                                          "Relu y -> x"};
  const std::vector<std::string> head = {"AveragePool x -> y global_pooling=1",
                                         "FC y,wf,f -> y",
                                         "Mul y,f -> y",
                                         "Relu y -> y",
                                         "Softmax y -> y",
                                         "Mul y,f -> y",
                                         "Relu y -> y"};
  const std::string fused = "Conv+SpatialBN+Mul+Relu MaxPool Conv+Add+Relu";
  const std::map<std::string, std::vector<std::string>> unknowns = {
      {"TestSpy", {"TestSpy x -> x late=1"}},
      {"ReduceBackMean GE BooleanMask",
       {"ReduceBackMean x -> top num_reduce_dim=3", "GE top,top -> keep",
        "BooleanMask x,keep -> x"}},
      {"Shape Cast Cast Reshape",
       {"Shape x -> s", "Cast s -> s to=1", "Cast s -> s to=10", "Reshape x,s -> x"}}};
  for (const auto& [steps, unknown] : unknowns) {
    std::vector<std::string> lines = block;
    for (const auto* more : {&unknown, &block, &head})
      lines.insert(lines.end(), more->begin(), more->end());
    EXPECT_EQ(StepsOf(lines, {{2, 4, 6, 6}, {3, 4, 2, 9}}),
              fmt::format("ToChannelsLast {0} ToChannelsFirst {1} ToChannelsLast {0} AveragePool "
                          "ToChannelsFirst FC+Mul+Relu Softmax Mul+Relu",
                          fused, steps));
  }
}

TEST(AnyShape, AResidualMayBroadcastEitherWay) {
  const std::vector<Shape> shapes = {{1, 4, 1, 1}, {2, 4, 30, 2}, {0, 4, 3, 3}, {3, 4, 1, 1}};
  const std::string pool = "MaxPool x -> top global_pooling=1";
  EXPECT_EQ(StepsOf({pool, "Conv top,w1 -> z", "Add z,x -> y", "Relu y -> y"}, shapes),
            "MaxPool ToChannelsLast ToChannelsLast Conv+Add+Relu ToChannelsFirst");
  EXPECT_EQ(StepsOf({pool, "Conv x,w1 -> y", "Conv y,wd -> y group=4 pad=1", "Conv y,w1 -> y",
                     "Add top,y -> y", "Clip y -> y min=-0.25 max=0.25"},
                    shapes),
            "MaxPool ToChannelsLast ToChannelsLast Conv+Conv+Conv+Add+Clip ToChannelsFirst");
  EXPECT_EQ(
      StepsOf({"ReduceFrontMean x -> top", "FC x,w1 -> y", "Add y,top -> y"}, {{1, 4}, {7, 4}}),
      "ReduceFrontMean FC+Add");
  EXPECT_EQ(StepsOf({"Tanh x -> t", "ExpandDims t -> t dims=[0]", "FC x,w1 -> z", "Add z,t -> y"},
                    {{7, 4}}),
            "Tanh ExpandDims FC+Add");
}

TEST(AnyShape, AFusedSumStillRefusesToBroadcast) {
  TestSpy::Register();
  for (const char* first : {"FC x,w -> y", "Relu x -> y"}) {
    Predictor predictor(Net({"ConstantFill -> w shape=[2,2]"}),
                        Net({"TestSpy x -> x late=1", first, "Sum y,z -> y"}));
    EXPECT_EQ(predictor.Run({Zeros({3, 2}), Zeros({3, 2})})[0], Zeros({3, 2}));
    EXPECT_TRUE(Throws([&] { predictor.Run({Zeros({3, 2}), Zeros({1, 2})}); }, {"'z'", "[3, 2]"}));
  }
}

TEST(AnyShape, AChainTakesOperandsThatBroadcastInAnyWay) {
  const std::vector<Shape> shapes = {{1, 1, 1, 6}, {3, 4, 20, 6}, {0, 4, 1, 6}, {2, 1, 5, 6}};
  const std::string small = "ReduceMax x -> s axes=[1,3]";
  EXPECT_EQ(
      StepsOf({small, "Sub s,x -> y", "Relu y -> y", "Mul y,row -> y", "Sub s,y -> y"}, shapes),
      "ReduceMax Sub+Relu+Mul+Sub");
  EXPECT_EQ(
      StepsOf({small, "Relu s -> r", "Div r,row -> q", "Sub x,q -> y", "Relu y -> y"}, shapes),
      "ReduceMax Relu+Div+Sub+Relu");
}

TEST(AnyShape, AnImageWithNoPixelsIsAllPadding) {
  const std::vector<Shape> shapes = {{1, 4, 30, 3}, {2, 4, 0, 3}, {0, 4, 3, 3}};
  EXPECT_EQ(StepsOf({"Conv x,w,b -> p pad=2", "Relu p -> p", "Conv x,w1,positive -> q pad=1",
                     "Concat p,q -> y"},
                    shapes),
            "ToChannelsLast Conv+Relu Conv+Concat ToChannelsFirst");
}

TEST(AnyShape, AFedShapeMayChangeWhileTheInputsKeepTheirs) {
  Predictor predictor({}, Net({"ConstantFill s -> y input_as_shape=1 value=-1.0", "Relu y -> y"}));
  for (const int64_t side : {1, 300, 300, 1, 2}) {
    EXPECT_EQ(predictor.Run({Tensor::Of<int64_t>({2}, {side, side})})[0], Zeros({side, side}));
  }
}

TEST(AnyShape, ARankThatFollowsFromASizeIsNotTakenAsFixed) {
  Predictor predictor(Net({"GivenTensorInt64Fill -> two shape=[1] values=[2]",
                           "GivenTensorFill -> b shape=[2] values=[0.0,10.0]"}),
                      Net({"Shape x -> size", "Tile two,size -> dims",
                           "ConstantFill dims -> ones input_as_shape=1 value=1.0",
                           "Add ones,b -> y broadcast=1 axis=0"}));
  EXPECT_EQ(predictor.RunByName({{"x", Zeros({1})}})[0], Floats({2}, {1, 11}));
  EXPECT_EQ(predictor.RunByName({{"x", Zeros({2})}})[0], Floats({2, 2}, {1, 1, 11, 11}));
}

TEST(AnyShape, ArithmeticOnShapesRunsOnceForEachShape) {
  Workspace workspace;
  workspace.FeedBlob("x", Zeros({2, 3}));
  const NetDef net = Net({"Relu x -> r", "Shape r -> s", "Mul s,s -> y"});
  internal::Environment& host = internal::EnvironmentOf(workspace);
  internal::FrozenWeights weights(*host.blobs);
  internal::CompiledNet compiled(
      std::make_shared<internal::CompiledGraph>(net, Names{"x"}, Names{"y"}, host, weights), host);
  const auto writes_after_run = [&](int64_t rows) {
    workspace.FeedBlob("x", Zeros({rows, 3}));
    compiled.Prepare();
    compiled.net().Run();
    EXPECT_EQ(compiled.Output(0), Tensor::Of<int64_t>({2}, {rows * rows, 9}));
    return compiled.net().steps().back().outputs()[0]->writes();
  };
  for (const int64_t rows : {2, 5, 2}) {
    const auto first = writes_after_run(rows);
    EXPECT_EQ(writes_after_run(rows), first);
  }
}

const std::vector<std::string> kReshapes = {
    "Flatten x -> v axis=0", "ExpandDims v -> v dims=[0]", "Squeeze v -> v dims=[1]",
    "Alias v -> v",          "FlattenToVec v -> v",        "Reshape v -> v,old shape=[-1,2]",
    "Reshape v,old -> v",    "ResizeLike v,x -> v"};

TEST(Reshapes, ReadAnInputWhereItIs) {
  TestSpy::Register();
  std::vector<std::string> lines = kReshapes;
  lines.emplace_back("TestSpy v -> y");
  Predictor predictor({}, Net(lines));
  Random random;
  for (const int64_t rows : {3, 3, 5}) {
    const Tensor x = random.Values({rows, 4}).ToTensor();
    Tensor y = Zeros({rows, 4});
    predictor.RunInto({{"x", TensorView(x)}}, {MutableTensorView(y)});
    EXPECT_EQ(TestSpy::read_at, x.data());
    EXPECT_EQ(y, x);
  }
}

TEST(Reshapes, LetTheOperatorBeforeWriteTheCallersOutput) {
  TestSpy::Register();
  std::vector<std::string> lines = kReshapes;
  lines.insert(lines.begin(), "TestSpy x -> x");
  Predictor predictor({}, Net(lines));
  const Tensor x = Random().Values({3, 4}).ToTensor();
  Tensor y = Zeros({3, 4});
  predictor.RunInto({{"x", TensorView(x)}}, {MutableTensorView(y)});
  EXPECT_EQ(TestSpy::wrote_at, y.data());
  EXPECT_EQ(y, x);
  EXPECT_EQ(predictor.Run({Zeros({3, 4})})[0], Zeros({3, 4}));
  EXPECT_EQ(y, x);
}

TEST(Reshapes, ShareAWeightWhoseShapeIsFed) {
  TestSpy::Register();
  Predictor predictor(Net({"ConstantFill -> w shape=[6]"}),
                      Net({"Reshape w,s -> v", "TestSpy v -> y"}));
  std::set<const void*> places;
  for (const Integers& sizes : {Integers{2, 3}, Integers{3, 2}, Integers{1, 6, 1}}) {
    const Tensor s = Tensor::Of<int64_t>({std::ssize(sizes)}, sizes);
    EXPECT_EQ(predictor.Run({s})[0], Zeros(Shape(sizes)));
    places.insert(TestSpy::read_at);
  }
  EXPECT_EQ(places.size(), 1);
}

TEST(Reshapes, AreOverwrittenOnlyWhenNothingElseReadsTheirMemory) {
  const auto activation_bytes = [](const std::vector<std::string>& lines, const Names& outputs) {
    return CheckOptimized(Net(lines), {}, {{2, 2}, {8, 8}}, outputs, {}).activation_bytes;
  };
  constexpr size_t kBytes = 8 * 8 * sizeof(float);
  const std::vector<std::string> lines = {"Tanh x -> t", "FlattenToVec t -> v", "Relu v -> y"};
  EXPECT_EQ(activation_bytes(lines, {"y"}), kBytes);
  EXPECT_EQ(activation_bytes(lines, {"y", "t"}), 2 * kBytes);
  EXPECT_EQ(activation_bytes({"FlattenToVec x -> v", "Relu v -> v", "Tanh x -> y"}, {"v", "y"}),
            2 * kBytes);
  EXPECT_EQ(
      activation_bytes({"Tanh x -> t", "Flatten t -> v", "Relu t -> t", "Mul t,v -> y"}, {"y"}),
      2 * kBytes);
}

}  // namespace
}  // namespace doppio::test
