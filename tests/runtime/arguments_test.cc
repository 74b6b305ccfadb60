#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

std::vector<std::string> WarningsOf(const NetDef& net) {
  const Warnings warnings;
  Workspace workspace;
  workspace.FeedBlob("X", Zeros({1, 1, 3, 3}));
  workspace.RunNetOnce(net);
  workspace.RunNetOnce(net);
  return warnings.all;
}

TEST(Arguments, AnUnknownOneWarnsOnceAndSuggests) {
  EXPECT_EQ(WarningsOf(Net({"Conv X,X -> Y strid=2", "Conv X,X -> Z strid=2"})),
            std::vector<std::string>{
                "Conv ignores the unknown argument 'strid'; did you mean 'stride'?"});
}

TEST(Arguments, HintsAndInheritedArgumentsAreSilent) {
  NetDef net =
      Net({"Relu X -> Y order=NCHW use_cudnn=1 cudnn_exhaustive_search=0 ws_nbytes_limit=9",
           "Conv Y,X -> Z no_gradient_to_input=1"});
  net.mutable_op(0)->set_engine("NNPACK,CUDNN");
  AddGradientOperators(net, {"Z"});
  EXPECT_TRUE(WarningsOf(net).empty());
}

TEST(Arguments, AValueOutOfRangeIsAnError) {
  const TensorSpec x = F32({1, 1, 3, 3});
  EXPECT_TRUE(Rejects("Conv X,W -> Y stride=0", {x, x},
                      {"op 0 (Conv -> Y)", "'stride' is 0", "at least 1"}));
  EXPECT_TRUE(Rejects("Conv X,W -> Y legacy_pad=4", {x, x}, {"at most 3"}));
}

TEST(Arguments, AnIntegerIsReadAsAFloat) {
  Workspace workspace;
  workspace.RunOperatorOnce(Op("UniformFill -> Y min=2 max=2"));
  EXPECT_EQ(workspace.FetchBlob("Y"), Floats({}, {2}));
}

TEST(Arguments, AnyOtherTypeIsAnError) {
  const TensorSpec x = F32({2, 2});
  EXPECT_TRUE(Rejects("Softmax X -> Y axis=1.0", {x}, {"'axis' must be an integer", "a float"}));
  EXPECT_TRUE(Rejects("Softmax X -> Y axis=[]", {x}, {"is empty"}));
  EXPECT_TRUE(Rejects("ReduceSum X -> Y axes=1", {x}, {"list of integers"}));
  EXPECT_TRUE(Rejects("Concat X -> Y order=1", {x}, {"a string"}));
}

TEST(Arguments, TwoOfOneNameMustAgree) {
  EXPECT_TRUE(WarningsOf(Net({"Softmax X -> Y axis=1 axis=1"})).empty());
  EXPECT_TRUE(Rejects("Softmax X -> Y axis=1 axis=0", {F32({2, 2})}, {"given twice"}));
}

TEST(Arguments, ArityAndTypesAreChecked) {
  const TensorSpec x = F32({2, 2});
  EXPECT_TRUE(Rejects("FC X -> Y", {x}, {"takes 2 to 3 inputs (X, W, b), but has 1"}));
  EXPECT_TRUE(Rejects("Relu X -> Y,Z", {x}, {"takes 1 output (Y), but has 2"}));
  EXPECT_TRUE(Rejects("Sum -> Y", {}, {"1 or more inputs"}));
  EXPECT_TRUE(Rejects("Relu ids -> Y", {{DType::kInt64, {2}}}, {"'ids' int64[2]", "float32"}));
  EXPECT_TRUE(
      Rejects("Sofmax X -> Y", {x}, {"unknown operator 'Sofmax'; did you mean 'Softmax'?"}));
}

}  // namespace
}  // namespace doppio::test
