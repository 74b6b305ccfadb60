// Every argument that Caffe2 reads is honoured or refused, and those that its builders pass are
// silent.
#include <cmath>

#include "doppio/tests/support/operator_case.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

// Those of parsing an operator, which runs on nothing.
std::vector<std::string> WarningsOfCreating(const std::string& line) {
  const Warnings warnings;
  const NetDef net = Net({line});
  Workspace workspace;
  for (const std::string& input : net.op(0).input()) workspace.CreateBlob(input);
  workspace.CreateNet(net);
  return warnings.all;
}

TEST(Caffe2Arguments, ThoseWithoutEffectAreSilent) {
  for (const char* line :
       {"TopKGradient dY,i,X -> dX k=2", "ChannelShuffle X -> Y group=2 kernel=1",
        "SparseLengthsIndicesInGradientWeightedSumGradient w,dY,n,i -> dX grad_on_weights=0",
        "AddGradient dC,A,B -> dA,dB use_grad_hack=1", "FC X,W,b -> Y freeze_bias=1",
        "ConstantFill X -> Y values=0.0", "SoftmaxWithLoss X,i -> P,loss only_loss=1",
        "SpatialBNGradient X,s,dY,m,v -> dX,ds,db momentum=0.9 num_batches=1",
        "PadImage X -> Y kernel=3 strides=[1,1] legacy_pad=0", "Conv X,W -> Y activation=identity",
        "ReluGradient Y,dY -> dX broadcast=0"}) {
    EXPECT_EQ(WarningsOfCreating(line), std::vector<std::string>()) << line;
  }
}

TEST(Caffe2Arguments, TheSameNamesWarnWhereCaffe2DoesNotKnowThem) {
  for (const char* line : {"Softmax X -> Y k=2", "Relu X -> Y kernel=1",
                           "ConstantFill X -> Y values=3.0", "LearningRate i -> lr momentum=0.9"}) {
    EXPECT_EQ(WarningsOfCreating(line).size(), 1) << line;
  }
}

TEST(Caffe2Arguments, WhatIsNotImplementedIsRefused) {
  for (const char* line :
       {"Conv X,W -> Y activation=Relu", "Conv X,W -> Y global_pooling=1",
        "ConvGradient X,W,dY -> dW,db global_pooling=1", "PadImage X -> Y legacy_pad=2",
        "PadImage X -> Y strides=[1,2]", "Conv2DGradient X,W,dY -> dW,db global_pooling=1"}) {
    EXPECT_TRUE(Throws([&] { WarningsOfCreating(line); }, {"only for its default"})) << line;
  }
}

TEST(Caffe2Arguments, SpellingsOfOneSizeMustAgree) {
  const TensorSpec x = F32({1, 1, 6, 6});
  const TensorSpec w = F32({1, 1, 2, 2});
  for (const std::string args :
       {"stride=1 stride_h=2 stride_w=2", "stride=2 strides=[2,1]", "strides=[1,2] stride_w=1",
        "kernel=2 kernel_h=3", "kernels=[2,2] kernel=3", "pad=1 pad_b=0", "pads=[0,1,0,1] pad=0",
        "dilation=1 dilation_h=2 dilation_w=2"}) {
    EXPECT_TRUE(Rejects("Conv X,W -> Y " + args, {x, w}, {"disagree"}));
    EXPECT_TRUE(Rejects("ConvTranspose X,W -> Y " + args, {x, w}, {"disagree"}));
  }
  EXPECT_TRUE(Rejects("MaxPool X -> Y kernel=2 stride=1 stride_h=2 stride_w=2", {x},
                      {"stride disagrees with stride_h and stride_w"}));
  EXPECT_TRUE(Rejects("ConvTranspose X,W -> Y stride=2 adj=1 adjs=[0,1]", {x, w}, {"disagree"}));
  EXPECT_TRUE(Rejects("PadImage X -> Y pad=1 pad_t=2", {x}, {"disagree"}));
  EXPECT_EQ(
      Results(
          "MaxPool kernel=2 kernel_w=2 strides=[2,3] stride_h=2 stride_w=3 pad=0 pads=[0,0,0,0]",
          {Zeros(x.shape)})[0]
          .shape(),
      Shape({1, 1, 3, 2}));
}

TEST(Caffe2Arguments, APredictorMustBeToldWhetherToTrain) {
  const Tensor ones = Floats({1, 1, 64}, std::vector<float>(64, 1));
  const auto predict = [&](const NetDef& net) {
    return Predictor(Net({"ConstantFill -> c shape=[1] value=1.0",
                          "ConstantFill -> yes value=1 dtype=5"}),
                     net)
        .RunByName({{"x", ones}})[0];
  };
  for (const char* line : {"Dropout x -> y,mask", "SpatialBN x,c,c,c,c -> y,m,v,sm,sv"})
    EXPECT_TRUE(Throws([&] { predict(Net({line})); }, {"'y' has no argument is_test"}));

  NetDef branching = Net({"If yes,x -> y"});
  Argument& branch = *branching.mutable_op(0)->add_arg();
  branch.set_name("then_net");
  *branch.mutable_n() = Net({"Dropout x -> y"});
  EXPECT_TRUE(Throws([&] { predict(branching); }, {"no argument is_test"}));

  EXPECT_EQ(predict(Net({"Dropout x -> y is_test=1"})), ones);
  EXPECT_NE(predict(Net({"Dropout x -> y is_test=0"})), ones);
}

TEST(Caffe2Arguments, APredictorSubtractsAFarMeanBeforeItScales) {
  Predictor predictor(
      Net({"ConstantFill -> w shape=[1,1] value=1.0", "ConstantFill -> one shape=[1] value=1.0",
           "ConstantFill -> zero shape=[1]", "ConstantFill -> mean shape=[1] value=12345.678"}),
      Net({"FC x,w -> y", "SpatialBN y,one,zero,mean,zero -> z is_test=1"}));
  EXPECT_EQ(predictor.Run({Floats({1, 1}, {12345.678F})})[0], Zeros({1, 1}));
}

TEST(Loss, AverageByBatchSizeIgnoresTheSumOfTheWeights) {
  Random random;
  const auto reference = [](const Arrays& in) {
    const Array& x = in[0];
    const Array sums = SumTo(x.shape, {5, 1}, [&](const Index& i) { return std::exp(x[i]); });
    const Array p = Tabulate(x.shape, [&](const Index& i) { return std::exp(x[i]) / sums[i]; });
    return Arrays{p, SumTo({5}, {}, [&](const Index& i) {
                    return -in[2][i] * std::log(p[{i[0], static_cast<int64_t>(in[1][i])}]) / 5;
                  })};
  };
  CheckBoth({"SoftmaxWithLoss average_by_batch_size=1",
             {random.Values({5, 7}), random.Below(7, {5}), random.Positive({5})},
             reference,
             1e-6,
             {2}});
}

TEST(Optimizer, LarsIsTheRatioOfTheNormsWithinItsBounds) {
  const auto factor = [](const std::string& args, const Tensor& param, float most) {
    const Tensor gradient = Floats({2}, {6, -8});
    return Results("Lars " + args,
                   {param, gradient, Floats({1}, {0.5}), Floats({1}, {3}), Floats({1}, {most})})[0];
  };
  const Tensor param = Floats({2, 1}, {3, 4});
  ExpectNear(factor("offset=1.5", param, 9), Array({1}, {3 / (10.0 / 5 + 0.5 + 1.5)}));
  EXPECT_EQ(factor("offset=1.5", param, 0.5), Floats({1}, {0.5}));
  EXPECT_EQ(factor("lr_min=2.0", param, 9), Floats({1}, {2}));
  EXPECT_EQ(factor("offset=1.5", Zeros({2}), 9), Floats({1}, {1}));
  EXPECT_TRUE(Throws([&] { factor("offset=-1.0", param, 9); }, {"negative"}));
  EXPECT_TRUE(Throws([&] { factor("offset=1.5", Zeros({3}), 9); }, {"3 parameters"}));
}

TEST(Caffe2Arguments, ClipKeepsAHalfFinite) {
  const Array x({5}, {1e9, -HUGE_VAL, 65520, 1.5, std::nan("")});
  const auto round_trip = [&](const std::string& op) {
    return Results("HalfToFloat", Results(op, {x.ToTensor()}))[0];
  };
  ExpectNear(round_trip("FloatToHalf clip=1"),
             Array({5}, {65504, -65504, 65504, 1.5, std::nan("")}));
  ExpectNear(round_trip("FloatToHalf"),
             Array({5}, {HUGE_VAL, -HUGE_VAL, HUGE_VAL, 1.5, std::nan("")}));
}

TEST(Caffe2Arguments, GatherGivesADenseGradientWhenAsked) {
  NetDef net = Net({"Gather X,i -> Y dense_gradient=1"});
  AddSparseGradientOperators(net, {"Y"});
  Workspace workspace;
  workspace.FeedBlob("X", Zeros({3, 1}));
  workspace.FeedBlob("i", Tensor::Of<int32_t>({3}, {2, 0, -1}));
  workspace.RunNetOnce(net);
  EXPECT_EQ(workspace.FetchBlob("X_grad"), Floats({3, 1}, {1, 0, 2}));
}

TEST(Caffe2Arguments, SparseToDenseTakesItsRowsFromAnArgument) {
  const std::vector<Tensor> slice = {Tensor::Of<int32_t>({2}, {2, 2}),
                                     Floats({2, 2}, {1, 2, 3, 4})};
  EXPECT_EQ(Results("SparseToDense output_first_dim=3", slice)[0],
            Floats({3, 2}, {0, 0, 0, 0, 4, 6}));
  EXPECT_TRUE(Throws([&] { Results("SparseToDense output_first_dim=2", slice); }, {"outside"}));
}

}  // namespace
}  // namespace doppio::test
