// Loop, Scan and sequences, and how a Predictor compiles the nets inside an operator.
#include <thread>

#include "doppio/tests/support/optimized.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

using Feeds = std::map<std::string, Tensor>;
using Line = std::variant<const char*, OperatorDef>;

NetDef NetOfLines(const std::vector<Line>& lines, const Names& inputs = {},
                  const Names& outputs = {}) {
  NetDef net = Net({});
  for (const Line& line : lines)
    *net.add_op() = line.index() == 0 ? Op(std::get<0>(line)) : std::get<1>(line);
  net.mutable_external_input()->Add(inputs.begin(), inputs.end());
  net.mutable_external_output()->Add(outputs.begin(), outputs.end());
  return net;
}

OperatorDef Holding(const std::string& line, const std::map<std::string, NetDef>& nets) {
  OperatorDef op = Op(line);
  for (const auto& [name, net] : nets) {
    Argument& arg = *op.add_arg();
    arg.set_name(name);
    *arg.mutable_n() = net;
  }
  return op;
}

Tensor TripsOf(int64_t count) { return Tensor::Of<int64_t>({}, {count}); }
Tensor FlagOf(bool value) { return Tensor::Of<bool>({}, {value}); }

// A net in a workspace and in a Predictor.
class RunsBothWays {
 public:
  explicit RunsBothWays(const NetDef& net, NetDef init = Net({}))
      : net_(net), predictor(Seeded(init), net) {
    workspace.RunNetOnce(init);
  }

  // Expects the two to agree.
  std::vector<Tensor> Run(const Feeds& feeds) {
    for (const auto& [name, value] : feeds) workspace.FeedBlob(name, value);
    if (!std::exchange(created_, true)) workspace.CreateNet(net_);
    workspace.RunNet("net");
    std::vector<Tensor> outputs = predictor.RunByName(feeds);
    for (int i = 0; i < net_.external_output_size(); ++i)
      ExpectNear(outputs[i], Array(workspace.PeekBlob(net_.external_output(i))), 1e-5);
    return outputs;
  }

  Names Steps(const Feeds& feeds) {
    Names types;
    const Profile profile =
        predictor.Benchmark(feeds, {.warmup = 0, .iterations = 1, .roofline = false});
    for (const OperatorProfile& op : profile.operators) types.push_back(op.type);
    return types;
  }

 private:
  static const NetDef& Seeded(NetDef& init) {
    init.mutable_device_option()->set_random_seed(1);
    return init;
  }

  NetDef net_;
  bool created_ = false;

 public:
  Workspace workspace;
  Predictor predictor;
};

NetDef LayerWeights() {
  return Net({"XavierFill -> w shape=[512,512]", "XavierFill -> b shape=[512]"});
}
constexpr size_t kLayerBytes = size_t{512} * 512 * sizeof(float);

NetDef RecurrentNet() {
  const NetDef body =
      NetOfLines({"FC h,w,b -> h", "Relu h -> h", "Add h,x -> h"}, {"h", "i"}, {"h", "i", "go"});
  return NetOfLines({Holding("Loop n,go,x -> y,steps", {{"body", body}})}, {}, {"y", "steps"});
}

TEST(NestedNets, StatesMayGrowAndChangePlaces) {
  const NetDef body = NetOfLines({"Concat a,x -> longer axis=0", "LT i,last -> more"},
                                 {"a", "b", "i"}, {"b", "longer", "i", "more"});
  RunsBothWays net(
      NetOfLines({Holding("Loop n,go,x,z -> a,b,seen", {{"body", body}})}, {}, {"a", "b", "seen"}));
  const auto run = [&](int64_t count, bool go) {
    return net.Run({{"n", TripsOf(count)},
                    {"go", FlagOf(go)},
                    {"last", TripsOf(2)},
                    {"x", Floats({1}, {1})},
                    {"z", Floats({1}, {7})}});
  };
  const Tensor none(DType::kInt64, {0});
  EXPECT_EQ(run(9, true), (std::vector{Floats({2}, {7, 1}), Floats({3}, {1, 1, 1}),
                                       Tensor::Of<int64_t>({3}, {0, 1, 2})}));
  EXPECT_EQ(run(1, true)[1], Floats({2}, {1, 1}));
  EXPECT_EQ(run(9, false), (std::vector{Floats({1}, {1}), Floats({1}, {7}), none}));
  EXPECT_EQ(run(-1, true)[2], none);
  EXPECT_FALSE(net.workspace.HasBlob("longer"));
}

TEST(NestedNets, ThreadsShareABodysPackedWeights) {
  if (OnGpu()) GTEST_SKIP() << "the passes are for the CPU";
  RunsBothWays net(RecurrentNet(), LayerWeights());
  Random random;
  const auto feeds_of = [&](int64_t rows) {
    return Feeds{{"n", TripsOf(rows + 2)},
                 {"go", FlagOf(true)},
                 {"x", random.Values({rows, 512}).ToTensor()}};
  };
  const std::vector<Feeds> feeds = {feeds_of(1), feeds_of(2), feeds_of(3), feeds_of(5)};
  std::vector<Tensor> expected;
  expected.reserve(feeds.size());
  for (const Feeds& each : feeds) expected.push_back(net.Run(each)[0]);

  const size_t before = internal::CurrentMemoryUse().bytes;
  std::vector<std::jthread> threads;
  for (size_t t = 0; t < feeds.size(); ++t) {
    threads.emplace_back([&, t] {
      for (size_t call = t; call < t + 12; ++call)
        EXPECT_EQ(net.predictor.RunByName(feeds[call % 4])[0], expected[call % 4]);
    });
  }
  threads.clear();
  EXPECT_LT(internal::CurrentMemoryUse().bytes, before + kLayerBytes);
}

TEST(NestedNets, AnEndlessLoopCanBeCancelled) {
  const NetDef body = NetOfLines({}, {"i"}, {"go"});
  RunsBothWays net(NetOfLines({Holding("Loop n,go", {{"body", body}}), "Not go -> y"}, {}, {"y"}));
  const Feeds endless = {{"n", TripsOf(INT64_MAX)}, {"go", FlagOf(true)}};
  net.Run({{"n", TripsOf(2)}, {"go", FlagOf(true)}});
  int asked = 0;
  net.predictor.SetCancelCallback([&] { return ++asked % 100 == 0; });
  net.workspace.SetCancelCallback([&] { return ++asked % 100 == 0; });
  EXPECT_THROW(net.predictor.RunByName(endless), Cancelled);
  EXPECT_THROW(net.Run(endless), Cancelled);
}

TEST(NestedNets, MistakesInALoopAreNamed) {
  const auto refuses = [](const std::string& line, const NetDef& body, const Names& words) {
    const NetDef net = NetOfLines({Holding(line, {{"body", body}})}, {}, {"y"});
    const Feeds feeds = {{"n", TripsOf(3)}, {"go", FlagOf(true)}, {"x", Zeros({2})}};
    return Throws([&] { RunsBothWays(net).Run(feeds); }, words) &&
           Throws([&] { Predictor(Net({}), net).RunByName(feeds); }, words);
  };
  const Line grow = "Concat s,x -> t axis=0";
  EXPECT_TRUE(refuses("Loop n,go,x -> y,all", NetOfLines({grow}, {"s", "i"}, {"t", "t", "go"}),
                      {"'all' cannot be stacked", "iteration 1"}));
  EXPECT_TRUE(refuses("Loop n,go,x -> y", NetOfLines({grow}, {"s", "i"}, {"t"}), {"needs 2"}));
  EXPECT_TRUE(
      refuses("Loop n,go,x -> y", NetOfLines({grow}, {"s", "i"}, {"t", "t"}), {"one bool"}));
  EXPECT_TRUE(refuses("Loop n,go,x -> y", NetOfLines({"Relu x -> x"}, {"s", "i"}, {"x", "go"}),
                      {"overwrites the outer blob 'x'"}));
  EXPECT_TRUE(refuses("Loop n,go,x -> y",
                      NetOfLines({grow, "Add t,x -> t"}, {"s", "i"}, {"t", "go"}),
                      {"iteration 0 of body", "Add"}));
}

TEST(NestedNets, ScanFollowsAxesAndDirections) {
  const NetDef body = NetOfLines({"Add sum,column -> sum"}, {"sum", "column"}, {"sum", "sum"});
  RunsBothWays net(
      NetOfLines({Holding("Scan zero,x -> total,sums input_axes=[-1] input_directions=[1] "
                          "output_axes=[1] output_directions=[1]",
                          {{"body", body}})},
                 {}, {"total", "sums"}));
  EXPECT_EQ(net.Run({{"zero", Zeros({2})}, {"x", Floats({2, 3}, {1, 2, 3, 4, 5, 6})}}),
            (std::vector{Floats({2}, {6, 15}), Floats({2, 3}, {6, 5, 3, 15, 11, 6})}));
  EXPECT_EQ(net.Run({{"zero", Zeros({2})}, {"x", Zeros({2, 0})}})[1], Zeros({2, 0}));
}

TEST(NestedNets, AFlagCompilesEachBranchInlineAndTheWeightsAreHeldOnce) {
  if (OnGpu()) GTEST_SKIP() << "the passes are for the CPU";
  const NetDef branching =
      NetOfLines({Holding("If flag", {{"then_net", Net({"FC x,w,b -> y", "Relu y -> y"})},
                                      {"else_net", Net({"Negative x -> y", "FC y,w,b -> y"})}})},
                 {}, {"y"});
  RunsBothWays net(branching, LayerWeights());
  const size_t before = internal::CurrentMemoryUse().bytes;
  const Tensor x = Random().Values({1, 512}).ToTensor();
  for (const bool flag : {true, false, true, false}) {
    net.predictor.RunByName({{"flag", FlagOf(flag)}, {"x", x}});
    EXPECT_LT(internal::CurrentMemoryUse().bytes, before + kLayerBytes / 2);
  }
  for (const bool flag : {true, false}) net.Run({{"flag", FlagOf(flag)}, {"x", x}});
  EXPECT_EQ(net.Steps({{"flag", FlagOf(true)}, {"x", x}}), Names{"FC+Relu"});
}

TEST(NestedNets, AWeightThatOneBranchPacksAndTheOtherReadsIsKept) {
  RunsBothWays net(NetOfLines({Holding("If flag", {{"then_net", Net({"FC x,w,b -> y"})},
                                                   {"else_net", Net({"Add w,x -> y"})}})},
                              {}, {"y"}),
                   LayerWeights());
  for (const Shape& shape : {Shape{1, 512}, Shape{1, 1, 512}}) {
    for (const bool flag : {true, false, true})
      net.Run({{"flag", FlagOf(flag)}, {"x", Random().Values(shape).ToTensor()}});
  }
  net.Run({{"flag", FlagOf(false)}, {"x", Zeros({1, 512})}});
}

TEST(NestedNets, AConditionThatFollowsFromARankIsInlined) {
  RunsBothWays net(NetOfLines({"Shape x -> shape", "Size shape -> rank", "EQ rank,two -> matrix",
                               Holding("If matrix", {{"then_net", Net({"Transpose x -> y"})},
                                                     {"else_net", Net({"Negative x -> y"})}})},
                              {}, {"y"}),
                   Net({"GivenTensorInt64Fill -> two shape=[1] values=[2]"}));
  for (const Shape& shape : {Shape{2, 3}, Shape{2}, Shape{1, 4}}) {
    const Feeds feeds = {{"x", Random().Values(shape).ToTensor()}};
    net.Run(feeds);
    EXPECT_EQ(net.Steps(feeds), Names{shape.rank() == 2 ? "Transpose" : "Negative"});
  }
}

TEST(NestedNets, RanksAreKnownOnlyWhereTheBranchesAgree) {
  if (OnGpu()) GTEST_SKIP() << "the passes are for the CPU";
  const auto after = [](const std::string& other) {
    return NetOfLines(
        {"IsEmpty x -> none",
         Holding("If none", {{"then_net", Net({other})}, {"else_net", Net({"Relu x -> y"})}}),
         "Add y,b -> z broadcast=1 axis=1", "Relu z -> z"});
  };
  const auto steps = [&](const std::string& other) {
    return CheckOptimized(after(other), {{"b", {3}}}, {{2, 3}, {0, 3}, {4, 3}}, {"z"}).steps;
  };
  EXPECT_EQ(steps("Negative x -> y"), "IsEmpty If Add+Relu");
  EXPECT_EQ(steps("ExpandDims x -> y dims=[2]"), "IsEmpty If Add Relu");
}

TEST(NestedNets, AResultThatIsAnInputOutlivesIt) {
  const NetDef net = NetOfLines({"Relu x -> a", "IsEmpty x -> none",
                                 Holding("If none", {{"then_net", Net({"Sqr x -> y"})},
                                                     {"else_net", Net({"Flatten a -> y"})}}),
                                 "Transpose x -> t", "MatMul t,y -> z"});
  CheckOptimized(net, {}, {{4, 4}, {0, 2}, {3, 5}}, {"z"});
}

TEST(NestedNets, SequencesAreCutChangedAndJoined) {
  Workspace workspace;
  workspace.FeedBlob("x", Floats({2, 3}, {1, 2, 3, 4, 5, 6}));
  workspace.FeedBlob("two", TripsOf(2));
  workspace.FeedBlob("last", Tensor::Of<int32_t>({1}, {-1}));
  workspace.RunNetOnce(
      Net({"SplitToSequence x,two -> s axis=-1", "SequenceAt s,last -> tail",
           "SequenceInsert s,x,last -> s", "SequenceLength s -> length", "SequenceErase s -> t",
           "ConcatFromSequence t -> joined axis=1", "SplitToSequence x -> rows keepdims=0",
           "ConcatFromSequence rows -> turned axis=-1 add_axis=1"}));
  EXPECT_EQ(workspace.FetchBlob("tail"), Floats({2, 1}, {3, 6}));
  EXPECT_EQ(workspace.FetchBlob("length"), TripsOf(3));
  EXPECT_EQ(workspace.FetchBlob("joined"), Floats({2, 5}, {1, 2, 1, 2, 3, 4, 5, 4, 5, 6}));
  EXPECT_EQ(workspace.FetchBlob("turned"), Floats({3, 2}, {1, 4, 2, 5, 3, 6}));

  workspace.FeedBlob("hollow", Zeros({int64_t{1} << 40, 0}));
  workspace.RunOperatorOnce(Op("SequenceConstruct -> none"));
  for (const auto& [line, word] :
       std::map<std::string, std::string>{{"SequenceAt t,two -> y", "outside a sequence of 2"},
                                          {"SequenceAt t,last -> y dtype=2", "dtype is int32"},
                                          {"SequenceErase none -> y", "outside a sequence of 0"},
                                          {"ConcatFromSequence none -> y", "is empty"},
                                          {"ConcatFromSequence t -> y axis=0", "cannot be joined"},
                                          {"SplitToSequence x,last -> y", "does not fit"},
                                          {"SplitToSequence hollow -> y", "limit"}})
    EXPECT_TRUE(Throws([&, op = Op(line)] { workspace.RunOperatorOnce(op); }, {word}));
}

}  // namespace
}  // namespace doppio::test
