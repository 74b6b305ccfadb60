// Attention that is spelt out, in a Predictor against the same net in a workspace.
#include <cmath>

#include "doppio/base/text.h"
#include "doppio/tests/support/operator_case.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

using Lines = std::vector<std::string>;
using Feeds = std::map<std::string, Tensor>;

// With many queries and a small width, entmax's kernel is chosen on every CPU.
constexpr int64_t kQueries = 191;
constexpr int64_t kKeys = 37;
constexpr const char* kScores = "BatchMatMul q,k -> s trans_b=1 broadcast=1";
constexpr const char* kSoftmax = "Softmax s -> p axis=-1";
constexpr const char* kMix = "BatchMatMul p,v -> y broadcast=1";

Feeds RandomFeeds(const std::map<std::string, Shape>& shapes) {
  Random random;
  Feeds feeds;
  for (const auto& [name, shape] : shapes) {
    const Array values = name == "alpha"  ? random.Positive(shape)
                         : name == "flag" ? random.Below(2, shape, DType::kBool)
                                          : random.Values(shape);
    feeds[name] = values.ToTensor();
  }
  return feeds;
}

// Q, K and V with these batch axes, and `others` in addition or in their place.
Feeds AttentionFeeds(const Shape& q, const Shape& k, const Shape& v,
                     std::map<std::string, Shape> others = {}) {
  others.insert(
      {{"q", q.Append({kQueries, 5})}, {"k", k.Append({kKeys, 5})}, {"v", v.Append({kKeys, 3})}});
  return RandomFeeds(others);
}

Feeds AttentionFeeds(const std::map<std::string, Shape>& others = {}) {
  return AttentionFeeds({2, 3}, {2, 3}, {2, 3}, others);
}

class Served {
 public:
  explicit Served(const Lines& lines, const Lines& outputs = {"y"})
      : net_(WithOutputs(Net(lines), outputs)), predictor_(Constants(), net_) {
    plain_.RunNetOnce(Constants());
  }

  // Expects a workspace's results. Returns the steps, each fused one as "fused" or "parts".
  std::string Check(const Feeds& feeds) {
    for (const auto& [name, value] : feeds) plain_.FeedBlob(name, value);
    plain_.RunNetOnce(net_);
    const std::vector<Tensor> results = predictor_.RunByName(feeds);
    for (int i = 0; i < net_.external_output_size(); ++i)
      ExpectNear(results[i], Array(plain_.PeekBlob(net_.external_output(i))), 2e-5);
    Lines steps;
    for (const OperatorProfile& op : ProfileOf(feeds).operators) {
      std::string& step = steps.emplace_back(op.kernel == "empty" ? op.kernel : op.type);
      if (op.kernel.starts_with("Attention")) step = "fused";
      if (op.kernel == "part by part") step = "parts";
    }
    return internal::Join(steps, " ");
  }

  Profile ProfileOf(const Feeds& feeds) {
    return predictor_.Benchmark(feeds, {.warmup = 0, .iterations = 1, .roofline = false});
  }

 private:
  static NetDef WithOutputs(NetDef net, const Lines& outputs) {
    net.mutable_external_output()->Add(outputs.begin(), outputs.end());
    return net;
  }

  static NetDef Constants() {
    NetDef net =
        Net({"ConstantFill -> c value=0.4", "ConstantFill -> c4 value=2.5 shape=[1,1,1,1]",
             "ConstantFill -> zero value=0.0", "GaussianFill -> row shape=[37]",
             "ConstantFill -> huge value=-1.0e9 shape=[2,3,191,37]",
             "ConstantFill -> nothing value=0.0 shape=[2,3,191,37]", "Log nothing -> inf"});
    net.mutable_device_option()->set_random_seed(1);
    return net;
  }

  NetDef net_;
  Predictor predictor_;
  Workspace plain_;
};

std::string StepsOf(const Lines& lines, const Feeds& feeds = AttentionFeeds()) {
  SCOPED_TRACE(internal::Join(lines, "; "));
  return Served(lines).Check(feeds);
}

// With these operators from "s" to "p".
std::string StepsAround(Lines lines, const Feeds& feeds = AttentionFeeds()) {
  lines.insert(lines.begin(), kScores);
  lines.emplace_back(kMix);
  return StepsOf(lines, feeds);
}

TEST(FuseAttention, EveryMapping) {
  for (const char* mapping :
       {kSoftmax, "Softmax s -> p axis=3", "Sparsemax s -> p", "Entmax15 s -> p axis=3",
        "EntmaxBisect s -> p", "EntmaxBisect s -> p alpha=1.2 n_iter=25",
        "EntmaxBisect s -> p alpha=0.7"})
    EXPECT_EQ(StepsAround({mapping}), "fused") << mapping;
  EXPECT_EQ(StepsAround({kSoftmax, "Dropout p -> p,kept is_test=1"}), "fused");
  for (const char* other : {"Softmax s -> p", "Entmax15 s -> p axis=-2", "NormmaxBisect s -> p",
                            "EntmaxBisect s -> p n_iter=2"})
    EXPECT_EQ(StepsAround({other}), "BatchMatMul " + Op(other).type() + " BatchMatMul");
}

TEST(FuseAttention, AlphaAsAnInput) {
  Served served({kScores, "Add s,m -> s", "EntmaxBisect s,alpha -> p", kMix});
  const auto steps = [&](const Shape& alpha, const Shape& mask) {
    return served.Check(AttentionFeeds({{"alpha", alpha}, {"m", mask}}));
  };
  for (const Shape& alpha : {Shape{}, {3, 1, 1}, {1, 3, 1, 1}, {2, 3, 1, 1}})
    EXPECT_EQ(steps(alpha, {kKeys}), "fused") << ToString(alpha);
  EXPECT_EQ(steps({1, 3, 1, 1}, {2, 1, 1, kKeys}), "fused");
  EXPECT_EQ(steps({2, 3, 1, 1}, {2, 1, 1, kKeys}), "fused");
  EXPECT_EQ(steps({2, 1, 1, 1}, {kKeys}), "parts");
  EXPECT_EQ(steps({kQueries, 1}, {kKeys}), "parts");
  EXPECT_EQ(StepsAround({"EntmaxBisect s,alpha -> p"}, AttentionFeeds({{"alpha", {3, 1, 1}}})),
            "fused");
}

TEST(FuseAttention, EveryScale) {
  for (const char* scale : {"Scale s -> s scale=-0.3", "Mul s,c -> s", "Mul c4,s -> s",
                            "Div s,c4 -> s", "Mul s,c -> s broadcast=1"})
    EXPECT_EQ(StepsAround({scale, kSoftmax}), "fused") << scale;
  EXPECT_EQ(
      StepsOf({"Mul c,q -> a", "Div k,c4 -> b", "Transpose b -> b axes=[0,1,3,2]",
               "Scale b -> b scale=1.5", "BatchMatMul a,b -> s", "Div s,c -> s", kSoftmax, kMix}),
      "fused");
  // A scale that another operator needs stays.
  EXPECT_EQ(
      StepsOf({"Mul k,c -> a", "BatchMatMul q,a -> s trans_b=1", kSoftmax, "BatchMatMul p,a -> y"},
              RandomFeeds({{"q", {kQueries, 5}}, {"k", {kKeys, 5}}})),
      "Mul fused");
  for (const char* other : {"Div c,s -> s", "Mul s,row -> s", "Mul s,zero -> s"}) {
    EXPECT_EQ(StepsAround({other, kSoftmax}),
              "BatchMatMul " + Op(other).type() + " Softmax BatchMatMul");
  }
}

TEST(FuseAttention, EveryLayoutOfTheKeys) {
  const auto steps = [](const std::string& transpose, const char* product, const Shape& k) {
    return StepsOf({transpose, product, kSoftmax, kMix}, AttentionFeeds({{"k", k}}));
  };
  constexpr const char* kAsIs = "BatchMatMul q,t -> s";
  EXPECT_EQ(steps("Copy k -> t", kAsIs, {2, 3, 5, kKeys}), "fused");
  EXPECT_EQ(StepsOf({"BatchMatMul q,k -> s", kSoftmax, kMix},
                    AttentionFeeds({{"q", {2, 3, 2, 5}}, {"k", {2, 3, 5, kKeys}}})),
            "fused");
  EXPECT_EQ(steps("Transpose k -> t axes=[0,1,-1,-2]", kAsIs, {2, 3, kKeys, 5}), "fused");
  EXPECT_EQ(steps("Transpose k -> t axes=[0,2,3,1]", kAsIs, {2, kKeys, 3, 5}), "fused");
  EXPECT_EQ(steps("Transpose k -> t", kAsIs, {kKeys, 5, 3, 2}), "fused");
  EXPECT_EQ(
      steps("Transpose k -> t axes=[0,2,1,3]", "BatchMatMul q,t -> s trans_b=1", {2, kKeys, 3, 5}),
      "fused");
  EXPECT_EQ(StepsOf({"MatMul q,k -> s trans_b=1", "Softmax s -> p", "MatMul p,v -> y"},
                    AttentionFeeds({}, {}, {})),
            "fused");
  // This MatMul folds the batch into its rows.
  EXPECT_EQ(StepsOf({"MatMul q,k -> s trans_b=1 axis_a=2", "Softmax s -> p", "MatMul p,v -> y"},
                    AttentionFeeds({2}, {}, {})),
            "parts");
  const Feeds square = RandomFeeds({{"q", {2, 16, 16}}});
  EXPECT_EQ(StepsOf({"BatchMatMul q,q -> s trans_b=1", kSoftmax, "BatchMatMul p,q -> y"}, square),
            "fused");
  for (const Lines& lines :
       {Lines{"BatchMatMul q,q -> s trans_a=1", kSoftmax, "BatchMatMul p,q -> y"},
        Lines{"BatchMatMul q,q -> s", kSoftmax, "BatchMatMul p,q -> y trans_b=1"},
        Lines{"BatchMatMul q,q -> s", kSoftmax, "BatchMatMul q,p -> y"}})
    EXPECT_EQ(StepsOf(lines, square), "BatchMatMul Softmax BatchMatMul");
}

TEST(FuseAttention, EveryLayoutOfTheOthers) {
  const Feeds feeds = AttentionFeeds({{"q", {2, kQueries, 3, 5}}, {"v", {3, 3, kKeys, 2}}});
  for (const char* mapping : {kSoftmax, "Entmax15 s -> p"}) {
    for (const char* join : {"Transpose y -> y axes=[0,2,1,3]", "Transpose y -> y"}) {
      EXPECT_EQ(StepsOf({"Transpose q -> a axes=[0,2,1,3]", "BatchMatMul a,k -> s trans_b=1",
                         mapping, "Transpose v -> b axes=[3,0,2,1]", "BatchMatMul p,b -> y", join,
                         "Reshape y -> y shape=[-1,9]"},
                        feeds),
                "fused");
    }
  }
  // No strides can say where the elements of `a` lie.
  EXPECT_EQ(StepsOf({"Transpose q -> a", "Reshape a -> a shape=[3,2]", "Transpose a -> a",
                     "BatchMatMul a,k -> s", kSoftmax, kMix},
                    RandomFeeds({{"q", {3, 2}}, {"k", {3, 4}}, {"v", {4, 5}}})),
            "parts");
}

TEST(FuseAttention, BatchAxesOfAnyNumberBroadcast) {
  Served served({kScores, "Entmax15 s -> p", kMix});
  const std::vector<std::array<Shape, 3>> cases = {{{{4}, {4}, {4}}},
                                                   {{{2, 3}, {2, 1}, {2, 1}}},
                                                   {{{2, 3}, {1, 3}, {3}}},
                                                   {{{1, 3}, {2, 3}, {2, 1}}},
                                                   {{{2, 3}, {}, {}}},
                                                   {{{}, {2}, {1, 2}}},
                                                   {{{2, 2, 3}, {2, 2, 1}, {2, 2, 1}}}};
  for (const auto& [q, k, v] : cases)
    EXPECT_EQ(served.Check(AttentionFeeds(q, k, v)), "fused") << ToString(q) << ToString(k);
  EXPECT_EQ(served.Check(AttentionFeeds({3}, {3}, {2, 3})), "parts");
}

TEST(FuseAttention, AdditiveMasks) {
  const auto steps = [](const char* add, const Shape& mask) {
    return StepsAround({"Scale s -> s scale=0.5", add, kSoftmax}, AttentionFeeds({{"m", mask}}));
  };
  for (const Shape& mask :
       {Shape{kKeys}, {kQueries, kKeys}, {2, 1, 1, kKeys}, {3, kQueries, kKeys}}) {
    EXPECT_EQ(steps("Add s,m -> s", mask), "fused") << ToString(mask);
    EXPECT_EQ(steps("Add m,s -> s", mask), "fused") << ToString(mask);
  }
  EXPECT_EQ(steps("Add s,m -> s broadcast=1", {kQueries, kKeys}), "fused");
  EXPECT_EQ(steps("Add s,m -> s broadcast=1 axis=1", {3, kQueries, kKeys}), "fused");
  EXPECT_EQ(steps("Add s,m -> s broadcast=1 axis=2", {kQueries}), "fused");
  EXPECT_EQ(steps("Add m,s -> s broadcast=1", {2, 3, kQueries, kKeys}), "fused");
  EXPECT_EQ(StepsAround({"Add s,m -> t", "Softmax t -> p axis=-1"},
                        AttentionFeeds({{"m", {2, 1, 1, 1, kKeys}}})),
            "parts");
  // Rows that are masked whole: even weights from a finite number, and NaN from -infinity.
  EXPECT_EQ(StepsAround({"Add s,huge -> s", kSoftmax}), "fused");
  EXPECT_EQ(StepsAround({"Add s,huge -> s", "Sparsemax s -> p"}), "fused");
  EXPECT_EQ(StepsAround({"Add s,inf -> s", "Entmax15 s -> p"}), "fused");
}

TEST(FuseAttention, MasksThroughWhere) {
  Feeds feeds = AttentionFeeds({{"flag", {2, 3, kQueries, kKeys}}});
  const std::span flags = feeds["flag"].values<bool>();
  std::ranges::fill(flags.first(kKeys), true);
  std::ranges::fill(flags.last(kKeys), false);
  for (const char* where : {"Where flag,s,inf -> s", "Where flag,inf,s -> s"})
    EXPECT_EQ(StepsAround({where, kSoftmax}, feeds), "fused") << where;
  for (const char* where : {"Where flag,s,f -> s", "Where flag,f,s -> s"}) {
    EXPECT_EQ(StepsAround({"ConstantFill s -> f value=-inf.", where, "Entmax15 s -> p"}, feeds),
              "fused");
  }
  // A row that has nothing but a finite number gets even weights.
  EXPECT_EQ(StepsAround({"Where flag,s,huge -> s", kSoftmax}, feeds), "fused");
  EXPECT_EQ(StepsAround({"Where flag,s,huge -> s", "Entmax15 s -> p"}, feeds), "parts");
  EXPECT_EQ(StepsAround({"Where flag,s,inf -> s", kSoftmax, "IsNaN p -> nan as_bool=1",
                         "Where nan,zero,p -> p broadcast=1", "Where flag,c,p -> p broadcast=1"},
                        feeds),
            "fused");
}

TEST(FuseAttention, NotIfTheScoresOrTheProbabilitiesAreRead) {
  for (const char* read : {"s", "p"}) {
    EXPECT_EQ(Served({kScores, kSoftmax, kMix}, {"y", read}).Check(AttentionFeeds()),
              "BatchMatMul Softmax BatchMatMul");
  }
}

TEST(FuseAttention, TakesEveryShapeThatItsPartsDo) {
  Served served({"Transpose k -> t axes=[0,2,1]", "BatchMatMul q,t -> s", "Mul s,c -> s",
                 "Add s,m -> s", kSoftmax, "BatchMatMul p,v -> y"});
  const auto steps = [&](int64_t batch, int64_t queries, int64_t keys, int64_t width) {
    return served.Check(RandomFeeds({{"q", {batch, queries, width}},
                                     {"k", {batch, keys, width}},
                                     {"v", {batch, keys, width}},
                                     {"m", {queries, keys}}}));
  };
  EXPECT_EQ(steps(2, 1, 300, 8), "fused");
  EXPECT_EQ(steps(2, 3, 300, 8), "fused");
  EXPECT_EQ(steps(1, 130, 70, 7), "fused");
  EXPECT_EQ(steps(0, 40, 40, 8), "empty");
  EXPECT_EQ(steps(2, 0, 40, 8), "empty");
  EXPECT_EQ(steps(2, 40, 0, 8), "parts");
  EXPECT_EQ(steps(2, 40, 40, 0), "empty");
  EXPECT_EQ(StepsAround({kSoftmax}, AttentionFeeds({}, {}, {}, {{"q", {5}}})), "parts");
  EXPECT_EQ(StepsAround({kSoftmax}, AttentionFeeds({{"v", {kKeys}}})), "parts");
}

// After BooleanMask, the passes know no ranks, and nothing has checked the shapes.
TEST(FuseAttention, ShapesThatOnlyARunCanTell) {
  Feeds feeds = AttentionFeeds({2}, {1}, {1}, {{"flag", {2}}});
  std::ranges::fill(feeds["flag"].values<bool>(), true);
  const auto lines = [](const char* softmax) -> Lines {
    return {"BooleanMask q,flag -> a", "BatchMatMul a,k -> s trans_b=1 broadcast=1", softmax, kMix};
  };
  EXPECT_EQ(StepsOf(lines("Softmax s -> p axis=2"), feeds), "BooleanMask fused");
  EXPECT_EQ(StepsOf(lines("Softmax s -> p axis=1"), feeds), "BooleanMask parts");
  feeds["v"] = Zeros({1, 4, 3});
  EXPECT_TRUE(Throws([&] { Served(lines(kSoftmax)).ProfileOf(feeds); },
                     {"op 3 (BatchMatMul -> y)", "inner sizes differ"}));
}

TEST(FuseAttention, TheProfileHasItsPartsAndItsSupport) {
  Feeds feeds = AttentionFeeds();
  feeds["q"] = Zeros(feeds["q"].shape());
  const Profile profile = Served({kScores, "Entmax15 s -> p", kMix}).ProfileOf(feeds);
  ASSERT_EQ(profile.operators.size(), 1);
  const OperatorProfile& op = profile.operators[0];
  EXPECT_EQ(op.type, "BatchMatMul+Entmax15+BatchMatMul");
  EXPECT_EQ(op.holds, (std::vector{0, 1, 2}));
  EXPECT_EQ(op.mean_support, kKeys);
  EXPECT_EQ(op.flops, 2 * 3 * kQueries * kKeys * 2 * (5 + 3));
}

}  // namespace
}  // namespace doppio::test
