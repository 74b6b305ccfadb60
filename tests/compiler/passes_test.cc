// Each pass with only those that it needs before it.
#include "doppio/compiler/passes/passes.h"

#include "doppio/tests/support/optimized.h"

namespace doppio::test {
namespace {

using ops::DropDeadOperators;
using ops::FoldConstants;
using Passes = std::vector<internal::Pass>;

const Passes kPacked = {ops::AlignLegacyBroadcasts, ops::PackWeights, ops::KeepChannelsLast,
                        DropDeadOperators, FoldConstants};

Optimized After(Passes passes, const Passes& more, const std::vector<std::string>& lines,
                const Names& outputs = {"y"},
                const std::vector<Shape>& shapes = {{2, 4, 6, 6}, {1, 4, 9, 6}}) {
  passes.insert(passes.end(), more.begin(), more.end());
  const std::map<std::string, Shape> weights = {
      {"w", {4, 4, 3, 3}}, {"w1", {4, 4, 1, 1}}, {"wd", {4, 1, 3, 3}}, {"wf", {3, 6}}, {"b", {4}},
      {"positive", {4}},   {"c", {4, 1, 1}},     {"f", {3}},           {"row", {6}},   {"one", {}}};
  return CheckOptimized(Net(lines), weights, shapes, outputs, passes, 1);
}

constexpr const char* kConv = "Conv x,w,b -> y pad=1";
constexpr const char* kNorm = "SpatialBN y,b,b,b,positive -> y is_test=1";

std::string InLayout(const std::string& steps) {
  return "ToChannelsLast " + steps + " ToChannelsFirst";
}

TEST(Passes, DeadOperatorsAndNoOpsGo) {
  const std::vector<std::string> lines = {"Relu x -> unread", "Mul unread,x -> nor_this",
                                          "Dropout x -> x,mask is_test=1", "Sum x -> y",
                                          "Relu y -> y"};
  EXPECT_EQ(After({DropDeadOperators}, {}, lines).steps, "Dropout Sum Relu");
  EXPECT_EQ(After({DropDeadOperators, ops::DropNoOps}, {}, lines).steps, "Relu");
  EXPECT_EQ(After({DropDeadOperators, ops::DropNoOps}, {}, lines, {"mask", "y"}).steps,
            "Dropout Relu");
  EXPECT_EQ(After({DropDeadOperators, ops::DropNoOps}, {}, lines, {"x", "b"}).steps, "");
}

TEST(Passes, WhatDependsOnlyOnWeightsIsComputedOnceButRandomNumbersAreDrawnEachTime) {
  EXPECT_EQ(
      After({FoldConstants}, {},
            {"ConstantFill -> two value=2.0", "Mul c,two -> d", "UniformFill -> noise shape=[1]",
             "ConstantFill x -> like value=1.0", "Add x,d -> y"},
            {"y", "d", "noise", "like"})
          .steps,
      "UniformFill ConstantFill Add");
}

TEST(Passes, TheVisionLayersStayWithChannelsLast) {
  const Passes fusing = {ops::FoldChannelAffines, ops::FuseEpilogues};
  EXPECT_EQ(After(kPacked, fusing,
                  {kConv, "AffineChannel y,b,positive -> y", "Clip y -> y min=-0.25 max=0.5",
                   "PRelu y,b -> y", "ChannelShuffle y -> y group=2", "Sigmoid y -> y",
                   "AffineChannel y,b,b -> y"})
                .steps,
            InLayout("Conv+AffineChannel+Clip PRelu ChannelShuffle Sigmoid AffineChannel"));
  EXPECT_EQ(After(kPacked, fusing,
                  {"ConvTranspose x,w,b -> y stride=2", kNorm, "Relu y -> y",
                   "ConvTranspose y,wd -> y group=4", "Mul y,c -> y"})
                .steps,
            InLayout("ConvTranspose+SpatialBN Relu ConvTranspose+Mul"));
}

TEST(Passes, WhatTrainsIsLeftAlone) {
  const Passes all = {ops::DropNoOps, ops::FoldChannelAffines};
  EXPECT_EQ(After(kPacked, all,
                  {kConv, "SpatialBN y,b,b,b,positive -> y,m,v,sm,sv", "Dropout y -> y ratio=0.0",
                   "Copy y -> y"})
                .steps,
            InLayout("Conv") + " SpatialBN Dropout");
}

TEST(Passes, OnlyConstantWeightsArePacked) {
  EXPECT_EQ(
      After({ops::PackWeights}, {}, {kConv, "FC y,wf,f -> z axis=3", "FC x,x -> y"}, {"y", "z"})
          .types,
      "ToChannelsLast PackedConv ToChannelsFirst PackedFC FC");
  EXPECT_EQ(After({ops::PackWeights}, {}, {"Conv x,w -> y", "Conv y,w -> y", "Relu w -> z"},
                  {"y", "z", "w"})
                .steps,
            InLayout("Conv") + " " + InLayout("Conv") + " Relu");
}

TEST(Passes, ChannelsStayLastThroughPoolingNormalisationAndConcat) {
  EXPECT_EQ(
      After(kPacked, {},
            {kConv, "MaxPool y -> y kernel=3 pad=1", kNorm,
             "LRN y -> z,scale size=3 alpha=0.1 beta=0.75", "Mul z,row -> z", "Sum z,x,scale -> z",
             "Concat y,z -> y axis=-2", "AveragePool y -> y kernel=2", "Conv y,w1 -> y"})
          .steps,
      InLayout("Conv MaxPool SpatialBN LRN Mul Sum Concat AveragePool Conv"));
  EXPECT_EQ(After(kPacked, {}, {kConv, "Softmax y -> y", "Relu y -> y"}).steps,
            InLayout("Conv") + " Softmax Relu");
}

TEST(Passes, ChannelAffinesFoldIntoTheLayerBefore) {
  const Passes fold = {ops::FoldChannelAffines};
  EXPECT_EQ(After(kPacked, fold,
                  {kConv, kNorm, "Mul c,y -> y", "Add y,b -> y broadcast=1 axis=1",
                   "Sub one,y -> y", "Div y,c -> y"})
                .steps,
            InLayout("Conv+SpatialBN+Mul+Add+Sub+Div"));
  EXPECT_EQ(After(kPacked, fold, {"FC x,wf,f -> y axis=3", "Mul y,f -> y"}).steps, "FC+Mul");
  EXPECT_EQ(After(kPacked, fold, {kConv, "Mul y,row -> y"}).steps, InLayout("Conv Mul"));
  EXPECT_EQ(After(kPacked, fold, {"FC x,wf,f -> y axis=3", kNorm}).steps, "FC SpatialBN");
  EXPECT_EQ(After(kPacked, fold, {kConv, "Mul y,c -> z"}, {"y", "z"}).steps,
            InLayout("Conv ToChannelsFirst Mul"));
}

TEST(Passes, AFactorThatFloat32CannotHoldIsNotFolded) {
  const Passes fold = {ops::FoldChannelAffines};
  EXPECT_EQ(After(kPacked, fold,
                  {kConv, "ConstantFill -> zero", "Div one,zero -> huge", "Mul y,huge -> y"})
                .steps,
            InLayout("Conv") + " Mul");
  EXPECT_EQ(After(kPacked, fold,
                  {"ConstantFill -> k value=1.0e25", "Mul x,k -> x", "FC x,wf -> y axis=3",
                   "Div y,k -> y", "Div y,k -> y", "Mul y,k -> y"})
                .steps,
            "Mul FC+Div Div Mul");
}

TEST(Passes, AnOutputThatTheArgumentsCallForStays) {
  EXPECT_EQ(After({DropDeadOperators}, {}, {"ConvGradient x,w,x -> y,db,dx pad=1"}).steps,
            "ConvGradient");
}

TEST(Passes, HugePaddingIsNotWrittenOut) {
  EXPECT_EQ(After({ops::PackWeights}, {}, {"Conv x,w -> y dilation=200 pad=200"}).types, "Conv");
}

TEST(Passes, ResidualsAndReluJoinTheEpilogueInThatOrder) {
  const Passes fuse = {ops::FuseEpilogues};
  EXPECT_EQ(After(kPacked, fuse, {kConv, "Sum x,y -> y", "Relu y -> y"}).steps,
            InLayout("Conv+Sum+Relu"));
  EXPECT_EQ(After(kPacked, fuse, {kConv, "Relu y -> y", "Add x,y -> y"}).steps,
            InLayout("Conv+Relu Add"));
  EXPECT_EQ(After(kPacked, fuse, {kConv, "Conv x,w1 -> z", "Add y,z -> y"}).steps,
            InLayout("Conv Conv+Add"));
  EXPECT_EQ(After(kPacked, fuse, {kConv, "Add y,y -> y"}).steps, InLayout("Conv Add"));
}

TEST(Passes, ABottleneckIsOneStep) {
  EXPECT_EQ(After(kPacked, {ops::FuseEpilogues, ops::JoinBottlenecks},
                  {"Conv x,w1,b -> y", "Relu y -> y", "Conv y,wd -> y group=4 pad=1",
                   "Conv y,w1 -> y", "Sum y,x -> y"})
                .steps,
            InLayout("Conv+Relu+Conv+Conv+Sum"));
}

TEST(Passes, LayersWriteIntoTheirConcat) {
  const Passes concat = {ops::ConcatInPlace};
  EXPECT_EQ(After(kPacked, concat, {kConv, "Conv x,w1 -> z", "Concat y,z -> y"}).steps,
            InLayout("Conv Conv+Concat"));
  EXPECT_EQ(After(kPacked, concat, {kConv, "Conv x,w1 -> z", "Concat y,z -> y axis=2"}).steps,
            InLayout("Conv Conv Concat"));
  EXPECT_EQ(After(kPacked, concat, {kConv, "Concat y,y -> y"}).steps, InLayout("Conv Concat"));
}

TEST(Passes, ElementwiseOperatorsRunAsOnePass) {
  const Passes chain = {ops::ChainElementwise};
  const std::vector<Shape> shapes = {{3, 4, 5, 6}, {101, 4, 23, 6}, {0, 4, 5, 6}};
  EXPECT_EQ(After(chain, {},
                  {"Mul x,c -> y", "Sub one,y -> y", "Relu y -> y", "Sum x,y,x -> y",
                   "Div y,c -> y", "Sub y,x -> y"},
                  {"y"}, shapes)
                .steps,
            "Mul+Sub+Relu+Sum+Div+Sub");
  EXPECT_EQ(After(chain, {}, {"Mul x,c -> z", "Div one,z -> y"}, {"y"}, shapes).steps, "Mul+Div");
  EXPECT_EQ(After(chain, {}, {"Relu x -> z", "Mul z,z -> y"}).steps, "Relu Mul");
  EXPECT_EQ(After(chain, {}, {"Relu x -> z", "Mul z,row -> y"}).steps, "Relu+Mul");
}

TEST(Arena, ValuesShareMemoryByTheirLifetimes) {
  constexpr size_t kBytes = 2 * 4 * 6 * 6 * sizeof(float);
  const auto bytes = [](const std::vector<std::string>& lines, const Names& outputs) {
    return After({}, {}, lines, outputs, {{2, 4, 6, 6}}).activation_bytes;
  };
  const std::string pool = " kernel=3 pad=1";
  const std::vector<std::string> pools = {"MaxPool x -> a" + pool, "AveragePool a -> d" + pool,
                                          "MaxPool d -> y" + pool};
  EXPECT_EQ(bytes(pools, {"y"}), 2 * kBytes);
  EXPECT_EQ(bytes(pools, {"a", "y"}), 3 * kBytes);
  EXPECT_EQ(bytes({"Relu x -> a", "Mul a,c -> d", "Relu d -> y"}, {"y"}), kBytes);
}

}  // namespace
}  // namespace doppio::test
