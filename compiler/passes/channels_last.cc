#include "doppio/compiler/passes/queries.h"
#include "doppio/operators/conv/conv.h"
#include "doppio/operators/elementwise/activations.h"
#include "doppio/operators/elementwise/pairs.h"
#include "doppio/operators/movement/concat.h"
#include "doppio/operators/norm/batch_norm.h"
#include "doppio/operators/norm/lrn.h"
#include "doppio/operators/pool/pool.h"

namespace doppio::ops {
namespace {

// An operator as it is with channels last, and how many of its inputs and outputs are images.
struct NhwcOperator {
  OperatorDef def;
  int inputs;
  int outputs;
};

// Works element by element, on inputs that broadcast by NumPy's rule.
bool Broadcasts(const Node& node) {
  if (node.Is<PRelu>()) return node.Arg<bool>("broadcast");
  return IsArithmetic(node) || (node.Is<Maximum, Minimum>() && !node.Arg<bool>("broadcast"));
}

std::optional<NhwcOperator> ToNhwc(const Graph& graph, const Node& node) {
  NhwcOperator nhwc = {node.def(), node.input_count(), 1};
  const SpatialBN* norm = node.As<SpatialBN>();
  const bool transposed = node.Is<ConvTranspose>() && graph.constant(node.input(1));
  // MaxPool's indices depend on the order.
  const bool pools = node.Is<MaxPool, AveragePool, LpPool>() && node.def().output_size() == 1;
  if (node.Is<LRN, AffineChannel, ChannelShuffle>() || (node.Is<PRelu>() && !Broadcasts(node)) ||
      pools || transposed || (norm != nullptr && norm->is_test)) {
    if (node.Arg<std::string>("order") == "NHWC") return std::nullopt;
    internal::ResetArgument(nhwc.def, "order").set_s("NHWC");
    nhwc.inputs = transposed ? 2 : 1;  // Its filters are reordered like an image.
    nhwc.outputs = node.def().output_size();
  } else if (const Concat* concat = node.As<Concat>()) {
    constexpr std::array kAxes = {0, 3, 1, 2};
    const int64_t axis = concat->args.Axis();
    if (concat->args.Stacks() || axis < -kImageRank || axis >= kImageRank) return std::nullopt;
    internal::ResetArgument(nhwc.def, "axis").set_i(kAxes[(axis + kImageRank) % kImageRank]);
    internal::RemoveArgument(nhwc.def, "add_axis");
  } else if (!IsUnaryFunction(node) && !node.Is<Sum>() && !Broadcasts(node)) {
    return std::nullopt;
  }
  // Only those that broadcast mix ranks. For the others, one image vouches for all.
  for (int i = 0; i < nhwc.inputs; ++i) {
    const std::optional<int> rank = graph.type(node.input(i)).rank;
    const bool is_image = Broadcasts(node) ? rank == kImageRank || (graph.constant(node.input(i)) &&
                                                                    rank < kImageRank)
                                           : rank.value_or(kImageRank) == kImageRank;
    if (!is_image) return std::nullopt;
  }
  return nhwc;
}

// Keeps, for each image, the value that holds it with channels last.
class NhwcRewriter {
 public:
  explicit NhwcRewriter(Graph& graph) : graph_(graph) {}

  bool Rewrite(const Node& node) {
    if (node.Is<ToChannelsFirst>()) versions_[node.output()] = {node.input(0), /*computed=*/true};
    if (node.Is<ToChannelsLast>()) {
      graph_.Substitute(node.output(), NhwcOf(node.input(0)));
      return true;
    }
    std::optional<NhwcOperator> nhwc = ToNhwc(graph_, node);
    if (!nhwc) return false;
    const auto inputs = node.def().input().begin();
    const auto computed = [&](const std::string& name) {
      return versions_.contains(name) && versions_[name].computed;
    };
    // Reordering an input just for this would gain nothing. But ConvTranspose would do so anyway.
    if (!node.Is<ConvTranspose>() && std::none_of(inputs, inputs + nhwc->inputs, computed))
      return false;

    OperatorDef& def = nhwc->def;
    for (int i = 0; i < nhwc->inputs; ++i) def.set_input(i, NhwcOf(node.input(i)));
    for (int i = 0; i < nhwc->outputs; ++i)
      def.set_output(i, graph_.NewValue(node.output(i) + "/nhwc"));
    graph_.Emit(def, node.sources());
    for (int i = 0; i < nhwc->outputs; ++i) {
      graph_.Emit(MakeOperator(ToChannelsFirst::kName, {def.output(i)}, {node.output(i)}));
      versions_[node.output(i)] = {def.output(i), /*computed=*/true};
    }
    return true;
  }

 private:
  struct Version {
    std::string name;
    bool computed;  // False if it is only a reordered copy.
  };

  std::string NhwcOf(const std::string& value) {
    if (versions_.contains(value)) return versions_[value].name;
    std::string image = value;
    if (const Tensor* constant = graph_.constant(value).get();
        constant != nullptr && constant->shape().rank() < kImageRank) {
      const Shape ones = Shape{1, 1, 1, 1}.From(constant->shape().rank());
      image = ReshapedConstant(graph_, value, ones.Append(constant->shape()));
    }
    std::string name = graph_.NewValue(value + "/nhwc");
    graph_.Emit(MakeOperator(ToChannelsLast::kName, {image}, {name}));
    versions_[value] = {name, /*computed=*/false};
    return name;
  }

  Graph& graph_;
  internal::NameMap<Version> versions_;
};

}  // namespace

void KeepChannelsLast(Graph& graph) {
  NhwcRewriter rewriter(graph);
  graph.Rewrite([&](const Node& node) { return rewriter.Rewrite(node); });
}

}  // namespace doppio::ops
