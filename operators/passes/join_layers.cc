// Packed convolutions that work together, so that an image between them is never written out.
#include "doppio/operators/fused/bottleneck.h"
#include "doppio/operators/movement/concat.h"
#include "doppio/operators/passes/passes.h"
#include "doppio/runtime/op/arguments.h"

namespace doppio::ops {
namespace {

const PackedConv::Plan& PlanOf(const Node& node) {
  return std::any_cast<const PackedConv::Plan&>(node.plan());
}

// The PackedConv that writes all of `value`, for one reader and with no residual.
const Node* PlainLayer(const Graph& graph, const std::string& value) {
  const Node* node = graph.SoleWriter(value);
  const bool plain = node != nullptr && node->Is<PackedConv>() && !PlanOf(*node).residual &&
                     PlanOf(*node).conv.other_channels == 0;
  return plain ? node : nullptr;
}

bool IsPointwise(const Node& node) {
  const Convolution& conv = PlanOf(node).conv;
  return conv.groups == 1 &&
         std::all_of(conv.window.extents.begin(), conv.window.extents.end(), [](const Extent& e) {
           return e.kernel == 1 && e.stride == 1 && e.pad_begin + e.pad_end == 0;
         });
}

// Threads divide the rows, and each widens again those that it shares with its neighbour.
bool RepaysBands(const Convolution& depthwise) {
  constexpr int64_t kFewestRows = 7;
  return depthwise.window.batch * depthwise.window.extents[0].out >=
         kFewestRows * internal::ScopedThreads(0).count();
}

}  // namespace

void JoinBottlenecks(Graph& graph) {
  graph.Rewrite([&](const Node& narrow) {
    if (!narrow.Is<PackedConv>() || !IsPointwise(narrow)) return false;
    const Node* middle = PlainLayer(graph, narrow.input(0));
    if (middle == nullptr || !IsDepthwise(PlanOf(*middle).conv) ||
        !RepaysBands(PlanOf(*middle).conv))
      return false;
    const Node* widen = PlainLayer(graph, middle->input(0));
    if (widen == nullptr || !IsPointwise(*widen)) return false;

    OperatorDef def = OperatorOf(PackedBottleneck::kName, {widen->input(0)}, {narrow.output()});
    *def.mutable_arg() = middle->def().arg();
    for (const char* name : {"low", "high"}) internal::RemoveArgument(def, name);
    size_t position = 0;
    for (const Node* layer : {widen, middle, &narrow}) {
      def.mutable_input()->Add(layer->def().input().begin() + 1, layer->def().input().end());
      internal::ResetArgument(def, PackedBottleneck::kLows[position])
          .set_f(PlanOf(*layer).clamp.low);
      internal::ResetArgument(def, PackedBottleneck::kHighs[position++])
          .set_f(PlanOf(*layer).clamp.high);
    }
    graph.EmitFused({widen, middle, &narrow}, std::move(def));
    return true;
  });
}

void ConcatInPlace(Graph& graph) {
  graph.Rewrite([&](const Node& node) {
    const Concat* concat = node.As<Concat>();
    if (concat == nullptr || concat->args.Stacks() || node.def().output_size() != 1) return false;
    const Shape& y = graph.spec(node.output()).shape;
    std::vector<const Node*> layers;
    for (const std::string& input : node.def().input()) {
      const Node* layer = layers.emplace_back(PlainLayer(graph, input));
      if (layer == nullptr || IsDepthwise(PlanOf(*layer).conv)) return false;
    }
    if (layers.size() < 2 || y.Axis(concat->args.Axis()) != 3) return false;

    std::optional<std::string> so_far;
    int64_t first = 0;
    for (const Node* layer : layers) {
      OperatorDef def = layer->def();
      internal::ResetArgument(def, "first_channel").set_i(first);
      internal::ResetArgument(def, "all_channels").set_i(y[3]);
      if (so_far) def.add_input(*so_far);
      first += PlanOf(*layer).conv.filters;
      so_far = first == y[3] ? node.output() : graph.NewValue(node.output());
      def.set_output(0, *so_far);
      first == y[3] ? graph.EmitFused({layer, &node}, std::move(def))
                    : graph.EmitFused({layer}, std::move(def));
    }
    return true;
  });
}

}  // namespace doppio::ops
