// Calls that Caffe2 gets wrong, dies of, or refuses for no reason.
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// The gradient of the first input, for gradients of 1.
Tensor GradientOf(const std::string& line, const std::vector<Tensor>& inputs) {
  NetDef net = Net({line});
  Workspace workspace;
  for (int i = 0; i < std::ssize(inputs); ++i) workspace.FeedBlob(net.op(0).input(i), inputs[i]);
  const std::string gradient =
      AddGradientOperators(net, {net.op(0).output(0)}).at(net.op(0).input(0));
  workspace.RunNetOnce(net);
  return workspace.FetchBlob(gradient);
}

Tensor Ones(const Shape& shape) { return Floats(shape, std::vector<float>(shape.elements(), 1)); }

TEST(Caffe2Bugs, MulGradientOverItsOwnInputWhileBroadcasting) {
  Workspace workspace;
  workspace.FeedBlob("dC", Floats({2, 2}, {1, 2, 3, 4}));
  workspace.FeedBlob("A", Floats({2, 2}, {5, 6, 7, 8}));
  workspace.FeedBlob("B", Floats({2}, {10, 100}));
  workspace.RunOperatorOnce(Op("MulGradient dC,A,B -> dC,dB broadcast=1 axis=1"));
  EXPECT_EQ(workspace.FetchBlob("dC"), Floats({2, 2}, {10, 200, 30, 400}));
  EXPECT_EQ(workspace.FetchBlob("dB"), Floats({2}, {26, 44}));
}

TEST(Caffe2Bugs, NoGradientComesFromAnOverwrittenInput) {
  for (const char* line :
       {"Mul X,B -> X", "Log X -> X", "Sqr X -> X", "Max X,B -> X", "Min X,B -> X",
        "InstanceNorm X,s,b -> X", "WeightedSum X,w -> X grad_on_w=1"})
    EXPECT_TRUE(Throws([&] { GradientOf(line, {}); }, {"'X'", "overwrites"})) << line;
}

TEST(Caffe2Bugs, WrongGradients) {
  const Tensor one = Ones({1});
  EXPECT_EQ(GradientOf("SpatialBN X,s,b,m,v -> Y is_test=1 epsilon=0.0",
                       {Ones({2, 1}), one, one, one, Floats({1}, {4})}),
            Floats({2, 1}, {0.5, 0.5}));
  EXPECT_EQ(GradientOf("LeakyRelu X -> Y alpha=0.0", {Floats({2}, {-1, 1})}), Floats({2}, {0, 1}));
  EXPECT_TRUE(Throws([&] { GradientOf("LeakyRelu X -> Y alpha=-1.0", {one}); },
                     {"alpha must not be negative"}));
  EXPECT_EQ(
      GradientOf("BooleanMask X,m -> Y", {Ones({2, 2}), Tensor::Of<bool>({2}, {false, true})}),
      Floats({2, 2}, {0, 0, 1, 1}));
}

TEST(Caffe2Bugs, WrongResults) {
  EXPECT_EQ(Results("BatchMatMul trans_a=1 broadcast=1", {Ones({2, 3}), Ones({2})})[0],
            Floats({3}, {2, 2, 2}));
  EXPECT_TRUE(Rejects("ReduceSum X -> Y axes=[0,0]", {F32({2, 2})}, {"twice"}));
  EXPECT_EQ(Results("Softplus", {Floats({1}, {100})})[0], Floats({1}, {100}));
  EXPECT_EQ(
      Results("MaxPool kernels=[1] strides=[4] legacy_pad=2", {Floats({1, 1, 4}, {1, 2, 3, 4})})[0],
      Ones({1, 1, 1}));
  EXPECT_EQ(Results("Expand", {Ones({1}), Tensor::Of<int64_t>({1}, {0})})[0], Zeros({0}));
  EXPECT_EQ(Results("DotProduct", {Zeros({3, 0}), Zeros({3, 0})})[0], Zeros({3}));
}

TEST(Caffe2Bugs, Crashes) {
  EXPECT_EQ(GradientOf("Conv X,W -> Y order=NHWC kernels=[2,1,1]",
                       {Ones({1, 3, 1, 1, 2}), Ones({1, 2, 1, 1, 2})}),
            Floats({1, 3, 1, 1, 2}, {1, 1, 2, 2, 1, 1}));
  EXPECT_TRUE(Rejects("MulGradient dC,A,B -> dA,dB", {F32({2}), F32({3}), F32({3})}, {"'dC'"}));
  EXPECT_EQ(GradientOf("MatMul A,B -> Y", {Ones({2, 3}), Zeros({3, 0})}), Zeros({2, 3}));
  for (const char* op : {"InstanceNorm", "AffineChannel"}) {
    const Tensor none = Zeros({0, 2, 3, 3});
    EXPECT_EQ(GradientOf(std::string(op) + " X,s,b -> Y", {none, Ones({2}), Ones({2})}), none);
  }
  const TensorSpec integers = {DType::kInt32, {2}};
  EXPECT_TRUE(Rejects("Div A,B -> C", {integers, integers}, {"division by zero"}));
}

TEST(Caffe2Bugs, NeedlessRefusals) {
  EXPECT_EQ(GradientOf("BatchMatMul A,B -> Y broadcast=1", {Ones({1, 1, 2}), Ones({3, 2, 1})}),
            Floats({1, 1, 2}, {3, 3}));
  const Tensor one = Ones({1});
  EXPECT_EQ(GradientOf("SpatialBN X,s,b,m,v -> Y,m,v,sm,sv",
                       {Floats({2, 1}, {1, 3}), one, one, one, one}),
            Zeros({2, 1}));
  EXPECT_EQ(GradientOf("MatMul A,B -> Y axis_a=2", {Ones({1, 2, 1}), Ones({1, 3})}),
            Floats({1, 2, 1}, {3, 3}));
  EXPECT_EQ(Results("ConstantFill input_as_shape=1 value=1.0", {Tensor(DType::kInt64, {0})})[0],
            Ones({}));
}

}  // namespace
}  // namespace doppio::test
