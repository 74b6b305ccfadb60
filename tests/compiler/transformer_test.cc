// The passes that find a transformer's norms, activations and projections.
#include <cmath>

#include "doppio/compiler/fused/row_norm.h"
#include "doppio/tests/support/optimized.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

using Lines = std::vector<std::string>;

// The types of the compiled operators. Each of `numbers` is a scalar constant.
std::string CompiledTypes(const std::map<std::string, double>& numbers, const Lines& lines,
                          const std::vector<Shape>& shapes = {{2, 3, 37}, {1, 0, 37}, {5, 400, 37}},
                          const Names& outputs = {"y"}) {
  Lines all;
  for (const auto& [name, number] : numbers)
    all.push_back(fmt::format("ConstantFill -> {} value={:.9f}", name, number));
  all.insert(all.end(), lines.begin(), lines.end());
  const std::map<std::string, Shape> weights = {
      {"gamma", {37}},  {"beta", {37}},   {"column", {3, 1}}, {"wq", {37, 32}}, {"wk", {37, 16}},
      {"wv", {16, 37}}, {"wo", {37, 37}}, {"bq", {32}},       {"bk", {16}}};
  return CheckOptimized(Net(all), weights, shapes, outputs).types;
}

Lines Joined(Lines lines, const Lines& more) {
  lines.insert(lines.end(), more.begin(), more.end());
  return lines;
}

TEST(Transformer, GeluIsFoundWithItsFactorsInAnyOrder) {
  const std::map<std::string, double> numbers = {{"root", std::sqrt(2)},
                                                 {"inverse", std::sqrt(0.5)},
                                                 {"half", 0.5},
                                                 {"one", 1},
                                                 {"near", 1.41}};
  const Lines share = {"Erf t -> t", "Add one,t -> t"};
  for (const char* scaled : {"Div x,root -> t", "Mul inverse,x -> t"}) {
    for (const Lines& product :
         {Lines{"Mul x,t -> y", "Mul y,half -> y"}, Lines{"Mul x,half -> y", "Mul y,t -> y"},
          Lines{"Mul half,t -> y", "Mul x,y -> y"}})
      EXPECT_EQ(CompiledTypes(numbers, Joined(Joined({scaled}, share), product)), "Gelu");
  }
  const Lines rest = Joined(share, {"Mul x,t -> y", "Mul y,half -> y"});
  EXPECT_NE(CompiledTypes(numbers, Joined({"Div x,near -> t"}, rest)), "Gelu");
  EXPECT_NE(CompiledTypes(numbers, Joined({"Relu x -> t", "Div t,root -> t"}, rest)), "Relu Gelu");
  EXPECT_NE(CompiledTypes(numbers, Joined({"Div x,root -> t"}, rest), {{3}}, {"y", "t"}), "Gelu");
}

TEST(Transformer, GeluByTanhAndSilu) {
  const std::map<std::string, double> numbers = {
      {"outer", 0.7978845608}, {"cubic", 0.044715}, {"half", 0.5}, {"one", 1}};
  const Lines rest = {"Tanh t -> t", "Add t,one -> t", "Mul x,half -> y", "Mul y,t -> y"};
  for (const Lines& inner :
       {Lines{"Pow x -> t exponent=3.0", "Mul t,cubic -> t", "Add x,t -> t", "Mul t,outer -> t"},
        Lines{"Mul cubic,x -> t", "Mul t,x -> t", "Add one,t -> t", "Mul x,outer -> u",
              "Mul u,t -> t"}})
    EXPECT_EQ(CompiledTypes(numbers, Joined(inner, rest)), "Gelu");
  EXPECT_EQ(CompiledTypes({}, {"Sigmoid x -> t", "Mul t,x -> y"}), "Swish");
}

TEST(Transformer, NormsThatAreSpeltOut) {
  const std::map<std::string, double> numbers = {{"epsilon", 0.01}, {"one", 1}};
  const Lines centre = {"ReduceMean x -> m axes=[-1]", "Sub x,m -> x"};
  const Lines root = {"Pow x -> t exponent=2.0", "ReduceMean t -> t axes=[2]", "Add t,epsilon -> t",
                      "Sqrt t -> t"};
  const Lines affine = {"Mul gamma,y -> z", "Add z,beta -> y"};
  ForEachSimdTarget([&] {
    for (const Lines& divide : {Lines{"Div x,t -> y"}, Lines{"Div one,t -> t", "Mul x,t -> y"}}) {
      const Lines rms = Joined(root, divide);
      for (const Lines& norm : {rms, Joined(centre, rms)}) {
        EXPECT_EQ(CompiledTypes(numbers, norm), "RowNorm");
        EXPECT_EQ(CompiledTypes(numbers, Joined(norm, affine), {{2, 3, 37}, {2, 3, 1}}), "RowNorm");
        EXPECT_EQ(CompiledTypes(numbers, Joined(norm, {"Mul y,column -> y"}), {{2, 3, 3}}),
                  "RowNorm");
      }
    }
    EXPECT_EQ(CompiledTypes({}, {"LayerNorm x,gamma,beta -> y axis=2 elementwise_affine=1"}),
              "RowNorm");
    EXPECT_EQ(CompiledTypes({}, {"RMSNorm x,gamma,beta -> y axis=2 eps=0.1"}), "RowNorm");
    EXPECT_EQ(CompiledTypes({}, {"LayerNorm x -> y", "Mul y,gamma -> y"}), "RowNorm");
  });
}

Array PlainRowNorm(const Array& x, bool centered, double epsilon) {
  const Shape rows = x.shape.With(1, 1);
  const auto length = static_cast<double>(x.shape[1]);
  const Array mean =
      SumTo(x.shape, rows, [&](const Index& i) { return centered ? x[i] / length : 0; });
  const Array squares =
      SumTo(x.shape, rows, [&](const Index& i) { return std::pow(x[i] - mean[i], 2) / length; });
  return Tabulate(
      x.shape, [&](const Index& i) { return (x[i] - mean[i]) / std::sqrt(squares[i] + epsilon); });
}

TEST(Transformer, RowNormKeepsItsDigitsFarFromZeroAndANanInItsRow) {
  Random random;
  ForEachSimdTarget([&] {
    for (const int64_t length : {1, 7, 16, 385, 50'001}) {
      Array x = random.Values({4, length});
      for (int64_t i = 0; i < length; ++i) {
        x[{1, i}] += 0.5;
        x[{2, i}] = static_cast<float>(x[{2, i}] + 1e4);
      }
      x[{3, length / 2}] = NAN;
      for (const bool centered : {false, true}) {
        Tensor y = x.ToTensor();
        const Array want = PlainRowNorm(Array(y), centered, 0.25);
        ops::PrepareRowNorm({4, length, 0.25, centered})
            .run({std::array<const void*, 1>{y.data()}, std::array{y.data()}});
        ExpectNear(y, want, 2e-6);
      }
    }
  });
}

TEST(Transformer, RmsNormAsAnOperator) {
  Random random;
  for (const Shape& shape : {Shape{3, 37}, Shape{0, 5}, Shape{700, 90}}) {
    const Shape row = shape.From(1);
    CheckForward({"RMSNorm eps=0.25",
                  {random.Values(shape), random.Values(row), random.Values(row)},
                  Giving([&](const Arrays& in) {
                    const Array y = PlainRowNorm(in[0], /*centered=*/false, 0.25);
                    return Tabulate(shape,
                                    [&](const Index& i) { return y[i] * in[1][i] + in[2][i]; });
                  })});
  }
}

TEST(Transformer, ProjectionsThatAreOnlyReshapedAreJoined) {
  const Lines projections = {"BatchMatMul x,wq -> q broadcast=1",
                             "Add bq,q -> q",
                             "Reshape q -> q shape=[-1,16]",
                             "BatchMatMul x,wk -> k broadcast=1",
                             "Add k,bk -> k",
                             "Transpose wv -> wt",
                             "BatchMatMul x,wt -> v broadcast=1",
                             "Reshape v -> v shape=[-1,16]"};
  const std::vector<Shape> shapes = {{2, 3, 37}, {1, 130, 37}};
  EXPECT_EQ(CompiledTypes({}, Joined(projections, {"Reshape k -> k shape=[-1,16]"}), shapes,
                          {"q", "k", "v"}),
            "PackedFC Split Reshape Reshape Reshape");
  EXPECT_EQ(CompiledTypes({}, Joined(projections, {"Relu k -> k"}), shapes, {"q", "k", "v"}),
            "PackedFC Split Reshape Reshape PackedFC");
}

TEST(Transformer, LayersMayShareTheirWeights) {
  EXPECT_EQ(CompiledTypes({}, {"BatchMatMul x,wo -> y broadcast=1", "FC y,wo -> y axis=2",
                               "BatchMatMul y,wo -> y broadcast=1"}),
            "PackedFC PackedFC PackedFC");
}

TEST(Transformer, AnEmbeddingThatIsAlsoTheLastLayerIsHeldOnce) {
  const NetDef init = Net({"GaussianFill -> w shape=[1003,37]"});
  const NetDef net = Net({"Gather w,x -> rows", "Transpose w -> t", "MatMul rows,t -> y"});
  Workspace plain;
  plain.RunNetOnce(init);
  OnnxModel model = {.net = net, .inputs = {{"x"}}};
  model.weights["w"] = plain.FetchBlob("w");
  Predictor predictor(std::move(model));
  const Tensor x = Tensor::Of<int32_t>({4}, {1002, 0, -17, 16});
  plain.FeedBlob("x", x);
  plain.RunNetOnce(net);
  ExpectNear(predictor.Run({x})[0], Array(plain.PeekBlob("y")), 1e-5);
  const Profile profile =
      predictor.Benchmark({{"x", x}}, {.warmup = 0, .iterations = 1, .roofline = false});
  EXPECT_LT(profile.memory.weights, 1.1 * plain.PeekBlob("w").spec().bytes());
  EXPECT_TRUE(Throws([&] { predictor.Run({Tensor::Of<int32_t>({1}, {1003})}); },
                     {"index 1003", "1003 rows"}));
}

TEST(Transformer, WhatIsComputedTwiceIsComputedOnce) {
  const std::map<std::string, double> numbers = {{"two", 2}, {"also_two", 2}, {"three", 3}};
  const Lines lines = {"Mul x,two -> a", "Mul x,also_two -> b",  "Mul x,three -> c",
                       "Elu a -> a",     "Elu b -> d alpha=2.0", "Elu b -> b"};
  EXPECT_EQ(CompiledTypes(numbers, lines, {{3}}, {"a", "b", "c", "d"}), "Mul Mul Elu Elu");
}

}  // namespace
}  // namespace doppio::test
