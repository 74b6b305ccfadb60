#include "doppio/operators/conv/transposed.h"
#include "doppio/operators/elementwise/activations.h"
#include "doppio/operators/elementwise/unary.h"
#include "doppio/operators/fused/reorder.h"
#include "doppio/operators/movement/concat.h"
#include "doppio/operators/norm/batch_norm.h"
#include "doppio/operators/norm/lrn.h"
#include "doppio/operators/passes/arithmetic_node.h"
#include "doppio/operators/pool/pool.h"
#include "doppio/runtime/op/arguments.h"

namespace doppio::ops {
namespace {

constexpr int kRank = 4;

// An operator that can work with channels last, and how many of its inputs and outputs are images.
struct Turned {
  OperatorDef def;
  int inputs;
  int outputs;
};

bool SaysChannelsLast(const OperatorDef& def) {
  return std::any_of(def.arg().begin(), def.arg().end(), [](const Argument& arg) {
    return arg.name() == "order" && (arg.s().ends_with('C') || arg.s().ends_with('c'));
  });
}

bool IsFunction(const Node& node) {
  return [&]<class... F>(List<F...>) { return node.Is<Unary<F>...>(); }(formula::kFunctions);
}

std::optional<Turned> Turn(const Graph& graph, const Node& node) {
  Turned turned = {node.def(), node.def().input_size(), 1};
  const SpatialBN* norm = node.As<SpatialBN>();
  const bool transposed = node.Is<ConvTranspose>() && graph.constant(node.input(1));
  if (node.Is<MaxPool, AveragePool, LRN, PRelu, AffineChannel, ChannelShuffle>() || transposed ||
      (norm != nullptr && norm->is_test)) {
    if (SaysChannelsLast(node.def())) return std::nullopt;
    internal::ResetArgument(turned.def, "order").set_s("NHWC");
    turned.inputs = transposed ? 2 : 1;  // Its filters turn as an image does.
    turned.outputs = node.def().output_size();
  } else if (const Concat* concat = node.As<Concat>()) {
    if (concat->args.Stacks() || graph.spec(node.output()).shape.rank() != kRank)
      return std::nullopt;
    constexpr std::array kAxes = {0, 3, 1, 2};
    internal::ResetArgument(turned.def, "axis")
        .set_i(kAxes[graph.spec(node.output()).shape.Axis(concat->args.Axis())]);
    internal::RemoveArgument(turned.def, "add_axis");
  } else if (!IsFunction(node) && !node.Is<Sum>() && !ArithmeticNode::Plain(node)) {
    return std::nullopt;
  }
  const auto can_turn = [&](const std::string& name) {
    const int rank = graph.spec(name).shape.rank();
    return rank == kRank || (rank < kRank && graph.constant(name));
  };
  const auto inputs = node.def().input().begin();
  return std::all_of(inputs, inputs + turned.inputs, can_turn) ? std::optional(turned)
                                                               : std::nullopt;
}

class Twins {
 public:
  explicit Twins(Graph& graph) : graph_(graph) {}

  bool Rewrite(const Node& node) {
    if (node.Is<ToChannelsFirst>()) Add(node.output(), node.input(0), /*computed=*/true);
    if (node.Is<ToChannelsLast>()) {
      graph_.Substitute(node.output(), Of(node.input(0)));
      return true;
    }
    std::optional<Turned> turned = Turn(graph_, node);
    const auto inputs = node.def().input().begin();
    const auto computed = [&](const std::string& name) {
      return twins_.contains(name) && twins_[name].computed;
    };
    if (!turned) return false;
    // That one would otherwise reorder its images itself.
    if (!node.Is<ConvTranspose>() && std::none_of(inputs, inputs + turned->inputs, computed))
      return false;

    OperatorDef& def = turned->def;
    for (int i = 0; i < turned->inputs; ++i) def.set_input(i, Of(node.input(i)));
    for (int i = 0; i < turned->outputs; ++i)
      def.set_output(i, graph_.NewValue(node.output(i) + "/nhwc"));
    graph_.Emit(def, node.origins());
    for (int i = 0; i < turned->outputs; ++i) {
      graph_.Emit(OperatorOf(ToChannelsFirst::kName, {def.output(i)}, {node.output(i)}));
      Add(node.output(i), def.output(i), /*computed=*/true);
    }
    return true;
  }

 private:
  struct Twin {
    std::string name;
    // Rather than reordered from the value.
    bool computed;
  };

  void Add(const std::string& value, const std::string& twin, bool computed) {
    twins_[value] = {twin, computed};
  }

  // The value with its channels last.
  std::string Of(const std::string& value) {
    if (const auto found = twins_.find(value); found != twins_.end()) return found->second.name;
    Shape shape = graph_.spec(value).shape;
    while (shape.rank() < kRank) shape = Shape{1}.Append(shape);
    const std::string image =
        shape == graph_.spec(value).shape ? value : ReshapedConstant(graph_, value, shape);
    std::string twin = graph_.NewValue(value + "/nhwc");
    graph_.Emit(OperatorOf(ToChannelsLast::kName, {image}, {twin}));
    Add(value, twin, /*computed=*/false);
    return twin;
  }

  Graph& graph_;
  internal::NameMap<Twin> twins_;
};

}  // namespace

void KeepChannelsLast(Graph& graph) {
  Twins twins(graph);
  graph.Rewrite([&](const Node& node) { return twins.Rewrite(node); });
}

}  // namespace doppio::ops
