#include "doppio/compiler/passes/nhwc_operator.h"
#include "doppio/compiler/passes/queries.h"

namespace doppio::ops {
namespace {

// Whether the node is a Transpose that does what ToChannelsLast, or else ToChannelsFirst, does.
bool TransposesChannels(const Node& node, int rank, bool to_last) {
  if (!node.Is("Transpose") || node.Arg<bool>("inverse")) return false;
  const Integers order = rank < kImageRank ? Integers{0, 2, 1}
                         : to_last         ? Integers{0, 2, 3, 1}
                                           : Integers{0, 3, 1, 2};
  return node.Arg<Integers>("axes") == order;
}

// Keeps, for each image, the value that holds it with channels last.
class NhwcRewriter {
 public:
  explicit NhwcRewriter(Graph& graph) : graph_(graph) {}

  bool Rewrite(const Node& node) {
    if (const auto* reorder = node.As<ToChannelsFirst>()) {
      versions_[node.output()] = {node.input(0), static_cast<int>(reorder->rank), true};
      return false;
    }
    if (const auto* reorder = node.As<ToChannelsLast>()) {
      graph_.Substitute(node.output(), NhwcOf(node.input(0), static_cast<int>(reorder->rank)));
      return true;
    }
    if (node.Is("Transpose")) return CancelTranspose(node);
    const std::optional<int> rank = RankOfImages(node);
    std::optional<NhwcOperator> nhwc = rank ? ToNhwc(graph_, node, *rank) : std::nullopt;
    if (!nhwc) return false;
    const auto inputs = node.def().input().begin();
    // Reordering an input just for this would gain nothing. But ConvTranspose would do so anyway.
    if (!node.Is<ConvTranspose>() &&
        std::none_of(inputs, inputs + nhwc->inputs, [&](auto& name) { return IsComputed(name); }))
      return false;

    OperatorDef& def = nhwc->def;
    for (int i = 0; i < nhwc->inputs; ++i) def.set_input(i, NhwcOf(node.input(i), *rank));
    for (int i = 0; i < nhwc->outputs; ++i)
      def.set_output(i, graph_.NewValue(node.output(i) + "/nhwc"));
    graph_.Emit(def, node.sources());
    for (int i = 0; i < nhwc->outputs; ++i) {
      graph_.Emit(MakeReorder<ToChannelsFirst>(def.output(i), node.output(i), *rank));
      versions_[node.output(i)] = {def.output(i), *rank, /*computed=*/true};
    }
    return true;
  }

 private:
  struct Version {
    std::string name;
    int rank;
    // Whether it is worth doing more operators on. A copy that was only reordered is not.
    bool computed;
  };

  bool IsComputed(const std::string& value) const {
    return versions_.contains(value) && versions_.at(value).computed;
  }

  std::optional<int> RankOfImages(const Node& node) const {
    if (node.Is<ConvTranspose>()) {
      const std::optional<int> rank = graph_.type(node.input(1)).rank;
      return rank && IsImageRank(*rank) ? rank : std::nullopt;
    }
    for (const std::string& input : node.def().input()) {
      if (IsComputed(input)) return versions_.at(input).rank;
    }
    return std::nullopt;
  }

  // Models put the channels last themselves, for a LayerNorm or a product, and then first again.
  bool CancelTranspose(const Node& node) {
    const std::string& x = node.input(0);
    if (versions_.contains(x) && TransposesChannels(node, versions_[x].rank, /*to_last=*/true)) {
      graph_.Substitute(node.output(), versions_[x].name);
      return true;
    }
    // Attention transposes its keys in the same way as one spatial axis, and has its own pass.
    for (const int rank : {kImageRank - 1, kImageRank}) {
      if (graph_.type(x).rank == rank && TransposesChannels(node, rank, /*to_last=*/false))
        versions_[node.output()] = {x, rank, /*computed=*/rank == kImageRank};
    }
    return false;
  }

  std::string NhwcOf(const std::string& value, int rank) {
    if (versions_.contains(value) && versions_[value].rank == rank) return versions_[value].name;
    std::string image = value;
    if (const Tensor* constant = graph_.constant(value).get();
        constant != nullptr && constant->shape().rank() < rank) {
      const Shape ones = Shape{1, 1, 1, 1}.Before(rank - constant->shape().rank());
      image = ReshapedConstant(graph_, value, ones.Append(constant->shape()));
    }
    std::string name = graph_.NewValue(value + "/nhwc");
    graph_.Emit(MakeReorder<ToChannelsLast>(image, name, rank));
    versions_[value] = {name, rank, /*computed=*/false};
    return name;
  }

  Graph& graph_;
  internal::NameMap<Version> versions_;
};

}  // namespace

void KeepChannelsLast(Graph& graph) {
  const auto convolves = [](const Node& node) {
    return node.Is<ToChannelsFirst>() || (node.Is<ConvTranspose>() && node.on_cpu());
  };
  if (std::ranges::none_of(graph.nodes(), convolves)) return;
  NhwcRewriter rewriter(graph);
  graph.Rewrite([&](const Node& node) { return rewriter.Rewrite(node); });
}

}  // namespace doppio::ops
