#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// `elements` is how many 4-byte elements are read and written.
void ExpectCost(const std::string& line, const std::vector<Shape>& inputs, double flops,
                double elements) {
  const NetDef net = Net({line});
  Workspace workspace;
  for (int i = 0; i < std::ssize(inputs); ++i)
    workspace.FeedBlob(net.op(0).input(i), Zeros(inputs[i]));
  workspace.CreateNet(net);
  const OperatorProfile op =
      workspace.BenchmarkNet("net", {.warmup = 0, .iterations = 1}).operators[0];
  EXPECT_EQ(op.flops, flops) << line;
  EXPECT_EQ(op.bytes, 4 * elements) << line;
}

TEST(Cost, Elementwise) {
  const Shape full = {10, 3};
  ExpectCost("Add A,B -> C", {full, {3}}, 30, 30 + 3 + 30);
  ExpectCost("AddGradient dC,A,B -> dA,dB", {full, full, {3}}, 27, 30 + 30 + 3);
  ExpectCost("MulGradient dC,A,B -> dA,dB", {full, full, {3}}, 60 + 27, 30 + 30 + 3 + 30 + 3);
  ExpectCost("DivGradient dC,A,B,C -> dA,dB", {full, full, {3}, full}, 60 + 27 + 3,
             30 + 3 + 30 + 30 + 3);
  ExpectCost("Relu X -> Y", {full}, 30, 60);
  ExpectCost("Sum A,B,C -> Y", {full, full, full}, 60, 120);
  ExpectCost("Softmax X -> Y", {full}, 150, 60);
}

TEST(Cost, Entmax) {
  ExpectCost("Entmax15 X -> Y", {{10, 3}}, 150, 60);
  ExpectCost("Entmax15Gradient Y,dY -> dX", {{10, 3}, {10, 3}}, 180, 90);
}

TEST(Cost, Reductions) {
  ExpectCost("ReduceSum X -> Y axes=[0]", {{10, 3}}, 27, 33);
  ExpectCost("ReduceMean X -> Y axes=[0]", {{10, 3}}, 30, 33);
  ExpectCost("ReduceSumGradient dY,X,Y -> dX axes=[0]", {{3}, {10, 3}, {3}}, 0, 33);
  ExpectCost("ReduceMaxGradient dY,X,Y -> dX axes=[0]", {{3}, {10, 3}, {3}}, 30, 66);
}

TEST(Cost, Products) {
  ExpectCost("FC X,W,b -> Y", {{2, 5}, {3, 5}, {3}}, 60 + 6, 10 + 15 + 3 + 6);
  ExpectCost("FCGradient X,W,dY -> dW,db,dX", {{2, 5}, {3, 5}, {2, 3}}, 120 + 3, 31 + 28);
  ExpectCost("BatchMatMul A,B -> Y", {{7, 2, 5}, {7, 5, 3}}, 7 * 60, 7 * (10 + 15 + 6));
  // 2 images of 6 filters at 9 places, each with 2 channels of 9 taps.
  ExpectCost("Conv X,W -> Y group=2", {{2, 4, 5, 5}, {6, 2, 3, 3}}, 2 * 108 * 18, 200 + 108 + 108);
  ExpectCost("ConvGradient X,W,dY -> dW,dX group=2 no_bias=1",
             {{2, 4, 5, 5}, {6, 2, 3, 3}, {2, 6, 3, 3}}, 4 * 108 * 18, 416 + 308);
}

TEST(Cost, Others) {
  const Shape image = {1, 3, 4, 4};
  ExpectCost("MaxPool X -> Y kernel=2", {image}, 27 * 4, 48 + 27);
  ExpectCost("SpatialBN X,s,b,m,v -> Y is_test=1", {image, {3}, {3}, {3}, {3}}, 144, 108);
  ExpectCost("Concat A,B -> Y", {image, image}, 0, 192);
  ExpectCost("ConstantFill X -> Y", {image}, 0, 48);
}

}  // namespace
}  // namespace doppio::test
