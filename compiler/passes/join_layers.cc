// Packed convolutions that work together, so that an image between them is never written out.
#include "doppio/compiler/fused/bottleneck.h"
#include "doppio/compiler/passes/queries.h"
#include "doppio/operators/movement/concat.h"

namespace doppio::ops {
namespace {

bool IsPointwise(const Convolution& conv) {
  return conv.groups == 1 && std::ranges::all_of(conv.window.extents, [](const Extent& e) {
           return e.kernel == 1 && e.stride == 1 && e.pad_begin + e.pad_end == 0;
         });
}

// It has no residual, and is no part of a Concat.
bool StandsAlone(const Node& layer) {
  return layer.input_count() == PackedLayer::kResidual && layer.As<PackedConv>()->all_channels == 0;
}

}  // namespace

void JoinBottlenecks(Graph& graph) {
  const auto pointwise = [&](const Node& node) {
    return IsPointwise(PackedGeometryOf(graph, node));
  };
  const auto depthwise = [&](const Node& node) {
    const Convolution conv = PackedGeometryOf(graph, node);
    return IsDepthwise(conv) && conv.window.extents.size() == 2;
  };
  const Node* widen = nullptr;
  const Node* middle = nullptr;
  const NodePattern first = Op<PackedConv>().Where(StandsAlone).Where(pointwise).As(widen);
  const NodePattern second = Op<PackedConv>(first).Where(StandsAlone).Where(depthwise).As(middle);
  Rewrite(graph, Op<PackedConv>(second).Where(pointwise), [&](const Node& narrow) {
    OperatorDef def = MakeOperator(PackedBottleneck::kName, {widen->input(0)}, {narrow.output()});
    *def.mutable_arg() = middle->def().arg();
    for (const char* name : {"low", "high"}) internal::RemoveArgument(def, name);
    internal::ResetArgument(def, "broadcast_residual")
        .set_i(narrow.As<PackedConv>()->broadcast_residual ? 1 : 0);
    for (size_t position = 0; const Node* layer : {widen, middle, &narrow}) {
      def.mutable_input()->Add(layer->def().input().begin() + 1, layer->def().input().end());
      const Clamp clamp = layer->As<PackedConv>()->clamp;
      internal::ResetArgument(def, PackedBottleneck::kLows[position]).set_f(clamp.low);
      internal::ResetArgument(def, PackedBottleneck::kHighs[position++]).set_f(clamp.high);
    }
    graph.EmitFused({widen, middle, &narrow}, std::move(def));
    return true;
  });
}

void ConcatInPlace(Graph& graph) {
  const Node* matched = nullptr;
  const NodePattern piece = Op<PackedConv>().Where(StandsAlone).As(matched);
  Rewrite(graph, Op<Concat>(piece, piece), [&](const Node& node) {
    const ConcatArgs& args = node.As<Concat>()->args;
    const auto last = std::ssize(PackedGeometryOf(graph, *matched).window.extents) + 1;
    if (args.Stacks() || node.def().output_size() != 1 ||
        (args.Axis() != last && args.Axis() != -1))
      return false;
    std::vector<const Node*> layers;
    int64_t channels = 0;
    for (const std::string& input : node.def().input()) {
      if (!piece(graph, input, [&] { return !IsDepthwise(PackedGeometryOf(graph, *matched)); }))
        return false;
      layers.push_back(matched);
      channels += PackedGeometryOf(graph, *matched).filters;
    }

    // Each layer takes the result so far, and adds its own channels to it.
    std::string so_far;
    for (int64_t first = 0; const Node* layer : layers) {
      OperatorDef def = layer->def();
      internal::ResetArgument(def, "first_channel").set_i(first);
      internal::ResetArgument(def, "all_channels").set_i(channels);
      if (first > 0) def.add_input(so_far);
      first += PackedGeometryOf(graph, *layer).filters;
      so_far = first == channels ? node.output() : graph.NewValue(node.output());
      def.set_output(0, so_far);
      first == channels ? graph.EmitFused({layer, &node}, std::move(def))
                        : graph.EmitFused({layer}, std::move(def));
    }
    return true;
  });
}

}  // namespace doppio::ops
