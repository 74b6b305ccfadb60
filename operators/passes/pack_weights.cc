#include "doppio/operators/fused/packed.h"
#include "doppio/operators/fused/reorder.h"
#include "doppio/operators/linear/fc.h"
#include "doppio/operators/passes/passes.h"
#include "doppio/runtime/op/arguments.h"

namespace doppio::ops {
namespace {

bool HasConstantWeights(const Graph& graph, const Node& node) {
  const auto on_cpu = [&](const std::string& name) {
    return graph.constant(name) && !graph.constant(name)->device().is_cuda();
  };
  return std::all_of(node.def().input().begin() + 1, node.def().input().end(), on_cpu) &&
         graph.spec(node.input(1)).shape.elements() > 0;
}

// The layer's operator with its arguments, and all its inputs but a residual. Packing only moves
// the weights, so they can be given up and made again; that is why nothing is folded into them.
OperatorDef PackedLayerOf(Graph& graph, const Node& node, std::string_view type,
                          const FilterLayout& layout, const Shape& depth) {
  const std::string& w = node.input(1);
  Tensor packed;
  packed.Resize({DType::kFloat32,
                 Shape{layout.groups * StripsOf(layout.filters)}.Append(depth).Append({kStrip})});
  PackFilters(layout, graph.constant(w)->values<float>().data(), packed.values<float>().data());
  const std::string filters = graph.NewConstant(w + "/packed", std::move(packed));

  const Shape channels = {layout.groups * layout.filters};
  Tensor shift(DType::kFloat32, channels);
  if (node.def().input_size() > 2) {
    std::ranges::copy(graph.constant(node.input(2))->values<float>(),
                      shift.values<float>().begin());
  }
  OperatorDef def = OperatorOf(
      type,
      {node.input(0), filters,
       graph.NewConstant(w + "/scale", Tensor::Of(channels, std::vector(channels[0], 1.0F))),
       graph.NewConstant(w + "/shift", std::move(shift))},
      {node.output()});
  def.set_engine(node.def().engine());

  if (graph.uses(w) == 1) {
    graph.Retire(w, [layout, spec = graph.spec(w), packed = graph.constant(filters)] {
      Tensor plain(spec.dtype, spec.shape);
      UnpackFilters(layout, packed->values<float>().data(), plain.values<float>().data());
      return plain;
    });
  }
  return def;
}

// A group of few filters would leave most of its strip empty, and the padding is written out.
bool Suits(const Convolution& conv) {
  constexpr int64_t kMaxPadding = 128;
  const std::vector<Extent>& extents = conv.window.extents;
  const auto modest = [](const Extent& e) { return e.pad_begin + e.pad_end <= kMaxPadding; };
  return extents.size() == 2 && conv.input().elements() > 0 &&
         std::all_of(extents.begin(), extents.end(), modest) &&
         (conv.groups == 1 || IsDepthwise(conv) || 2 * conv.filters / conv.groups >= kStrip);
}

bool PackConv(Graph& graph, const Node& node) {
  const Convolution& conv = std::any_cast<const Conv::Plan&>(node.plan()).conv;
  if (!Suits(conv)) return false;
  const FilterLayout layout = PackedLayoutOf(conv);
  OperatorDef def = PackedLayerOf(graph, node, PackedConv::kName, layout,
                                  conv.window.Dims(&Extent::kernel).Append({layout.channels}));
  *def.mutable_arg() = node.def().arg();
  for (const char* ours : {"low", "high", "first_channel", "all_channels"})
    internal::RemoveArgument(def, ours);
  internal::ResetArgument(def, "order").set_s("NHWC");
  if (conv.window.channels_last) {
    graph.Emit(std::move(def), node.origins());
    return true;
  }
  const std::string x = graph.NewValue(node.input(0) + "/nhwc");
  const std::string y = graph.NewValue(node.output() + "/nhwc");
  def.set_input(0, x);
  def.set_output(0, y);
  graph.Emit(OperatorOf(ToChannelsLast::kName, {node.input(0)}, {x}));
  graph.Emit(std::move(def), node.origins());
  graph.Emit(OperatorOf(ToChannelsFirst::kName, {y}, {node.output()}));
  return true;
}

bool PackFC(Graph& graph, const Node& node) {
  const Gemm& g = std::any_cast<const Gemm&>(node.plan());
  const FilterLayout layout = {1, g.n, g.k, 1, g.transpose_b ? g.k : 1, g.transpose_b ? 1 : g.n};
  OperatorDef def = PackedLayerOf(graph, node, PackedFC::kName, layout, {g.k});
  internal::ResetArgument(def, "axis").set_i(graph.spec(node.output()).shape.rank() - 1);
  graph.Emit(std::move(def), node.origins());
  return true;
}

}  // namespace

void PackWeights(Graph& graph) {
  graph.Rewrite([&](const Node& node) {
    if (!node.Is<Conv, FC, FCTransposed>() || !HasConstantWeights(graph, node)) return false;
    return node.Is<Conv>() ? PackConv(graph, node) : PackFC(graph, node);
  });
}

}  // namespace doppio::ops
