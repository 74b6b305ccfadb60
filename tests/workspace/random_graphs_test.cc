// Seeded graphs of images give the same outputs with the passes on and off.
#include "doppio/tests/support/optimized.h"

namespace doppio::test {
namespace {

// Blobs are drawn from a few names, so they are overwritten all the time, in place or not. All
// have the input's height and width.
class RandomGraph {
 public:
  explicit RandomGraph(Random& random) : random_(random) {
    for (int64_t ops = random.Between(3, 16); ops > 0; --ops) AddOperator();
    outputs.push_back(last_);
    while (random.Coin()) outputs.push_back(AnyBlob());
  }

  std::vector<std::string> lines;
  std::map<std::string, Shape> weights;
  Names outputs;

 private:
  std::string AnyBlob() {
    return std::next(channels_.begin(), random_.Between(0, std::ssize(channels_) - 1))->first;
  }

  std::string Weight(const char* stem, const Shape& shape) {
    return weights.emplace(fmt::format("{}{}", stem, weights.size()), shape).first->first;
  }

  template <class T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[random_.Between(0, std::ssize(choices) - 1)];
  }

  // Mostly goes on from the last, since that is what there is to fuse.
  void AddOperator() {
    x_ = random_.Between(0, 4) > 0 ? last_ : AnyBlob();
    const int64_t c = channels_.at(x_);
    std::string alike = AnyBlob();
    if (channels_.at(alike) != c) alike = x_;
    switch (random_.Between(0, 15)) {
      case 0:
      case 1:
      case 2:
        return AddConv(OneOf({8, 8, 20}), OneOf({1, 1, 3, 5}), 1);
      case 3:
        AddConv(20, 1, 1);
        AddConv(20, 3, 20);
        return AddConv(8, 1, 1);
      case 4:
        return Add("SpatialBN",
                   fmt::format("{0},{0},{0},{1}", Weight("v", {c}), Weight("positive", {c})), c,
                   "is_test=1");
      case 5:
      case 6:
        return Add("Relu", "", c);
      case 7:
        return Add(OneOf({"Sum", "Add", "Sub"}), alike, c);
      case 8:
        return Add(OneOf({"Mul", "Add", "Sub", "Div"}),
                   Weight("v", OneOf<Shape>({{c, 1, 1}, {1, c, 1, 1}, {}})), c);
      case 9:
        return Add(OneOf({"Mul", "Add"}), Weight("v", {c}), c, "broadcast=1 axis=1");
      case 10:
        return Add(OneOf({"MaxPool", "AveragePool"}), "", c, "kernel=3 pad=1");
      case 11:
        return random_.Coin() ? Add("Dropout", "", c, "is_test=1")
                              : Add("LRN", "", c, "size=3 alpha=0.1 beta=0.6");
      case 12:
        alike = AnyBlob();
        return Add("Concat", alike, c + channels_.at(alike));
      case 13:
        lines.push_back(fmt::format("FlattenToVec {} -> flat", x_));
        if (random_.Coin()) lines.emplace_back("Tanh flat -> flat");
        return Add("ResizeLike", std::exchange(x_, "flat"), c);
      case 14:
        lines.push_back(fmt::format("MaxPool {} -> top global_pooling=1", alike));
        return Add(OneOf({"Add", "Sub"}), "top", c);
      default:
        return Add("Softmax", "", c, "axis=3");
    }
  }

  void AddConv(int64_t filters, int64_t kernel, int64_t groups) {
    std::string operands = Weight("w", {filters, channels_.at(x_) / groups, kernel, kernel});
    if (random_.Coin()) operands += "," + Weight("v", {filters});
    Add("Conv", operands, filters, fmt::format("pad={} group={}", kernel / 2, groups));
  }

  void Add(const char* type, const std::string& operands, int64_t channels,
           const std::string& args = "") {
    last_ = OneOf<std::string>({x_ == "flat" ? "a" : x_, "a", "b", "c", "x"});
    lines.push_back(fmt::format("{} {}{}{} -> {}{}{}", type, x_, operands.empty() ? "" : ",",
                                operands, last_, args.empty() ? "" : " ", args));
    channels_[x_ = last_] = channels;
  }

  Random& random_;
  std::map<std::string, int64_t> channels_ = {{"x", 8}};
  std::string last_ = "x";
  std::string x_;
};

TEST(RandomGraphs, GiveTheSameOutputsWithThePassesOnAndOff) {
  Random random;
  int fused = 0;
  const int graphs = OnGpu() ? 40 : 300;  // The emulator is slow.
  for (int round = 0; round < graphs && !HasFailure(); ++round) {
    const RandomGraph graph(random);
    SCOPED_TRACE(testing::PrintToString(graph.lines) + testing::PrintToString(graph.outputs));
    const auto shape = [&] {
      return Shape{random.Between(1, 3), 8, random.Between(1, 15), random.Between(1, 15)};
    };
    const Optimized optimized = CheckOptimized(Net(graph.lines), graph.weights, {shape(), shape()},
                                               graph.outputs, ops::StandardPasses(), 1 + round % 3);
    fused += optimized.steps.find('+') != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(fused, graphs / 2);
}

}  // namespace
}  // namespace doppio::test
