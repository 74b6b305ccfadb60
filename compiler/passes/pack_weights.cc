#include "doppio/compiler/passes/pack_weights.h"

#include "doppio/kernels/gemm/bfloat16.h"

namespace doppio::ops {
namespace {

// The packed layer's operator, so far without arguments. Packing only moves the weights, so that
// they can be freed and restored exactly. That is why factors go into a scale and not into them.
OperatorDef PackedLayerOf(Graph& graph, const Node& node, std::string_view type,
                          const FilterLayout& layout, const Shape& depth) {
  const std::string& w = node.input(1);
  const std::string filters = PackedFilters(graph, w, *graph.constant(w), layout, depth);
  OperatorDef def = MakeLayer(graph, node, type, filters, layout.groups * layout.filters);
  if (graph.uses(w) == 1)
    graph.Release(w, FilterUnpacker{graph.constant(filters), layout, graph.constant(w)->shape()});
  return def;
}

// A group of few filters would leave most of its panel empty.
bool RepaysPacking(const Convolution& conv) {
  return HasModestPadding(conv) &&
         (conv.groups == 1 || IsDepthwise(conv) || 2 * conv.filters / conv.groups >= kPanelWidth);
}

bool PackConv(Graph& graph, const Node& node) {
  const std::optional<Convolution> geometry = ConstantConvOf(graph, node);
  if (!geometry || !RepaysPacking(*geometry)) return false;
  const Convolution& conv = *geometry;
  const FilterLayout layout = PackedLayoutOf(conv);
  EmitConv(graph, node,
           PackedLayerOf(graph, node, PackedConv::kName, layout,
                         conv.window.Dims(&Extent::kernel).Append({layout.channels})));
  return true;
}

}  // namespace

bool HasConstantWeights(const Graph& graph, const Node& node) {
  for (int i = 1; i < node.input_count(); ++i) {
    if (FloatConstant(graph, node.input(i)) == nullptr) return false;
  }
  return graph.constant(node.input(1))->shape().elements() > 0;
}

std::optional<Convolution> ConstantConvOf(const Graph& graph, const Node& node) {
  if (!node.Is<Conv>() || !HasConstantWeights(graph, node)) return std::nullopt;
  const std::optional<Convolution> conv =
      GeometryOf(node.As<Conv>()->args, graph.constant(node.input(1))->shape());
  return conv && BiasFits(graph, node, conv->filters) ? conv : std::nullopt;
}

bool HasModestPadding(const Convolution& conv) {
  constexpr int64_t kMaxPadding = 128;
  return std::ranges::all_of(
      conv.window.extents, [](const Extent& e) { return e.pad_begin + e.pad_end <= kMaxPadding; });
}

bool BiasFits(const Graph& graph, const Node& node, int64_t filters) {
  return node.input_count() < 3 || graph.constant(node.input(2))->shape().elements() == filters;
}

Tensor NewPackedFilters(DType dtype, int64_t panels, const Shape& depth) {
  if (dtype == DType::kBFloat16)
    panels += internal::CeilDiv(depth.elements() % 2 * panels, depth.elements());
  Tensor packed;
  packed.Resize({dtype, Shape{panels}.Append(depth).Append({kPanelWidth})});
  return packed;
}

std::string PackedFilters(Graph& graph, const std::string& stem, const Tensor& plain,
                          const FilterLayout& layout, const Shape& depth) {
  Tensor packed =
      NewPackedFilters(DType::kFloat32, layout.groups * PanelsOf(layout.filters), depth);
  PackFilters(layout, plain.values<float>().data(), packed.values<float>().data());
  return graph.NewConstant(stem + "/packed", std::move(packed));
}

Tensor FilterUnpacker::operator()() const {
  Tensor plain(DType::kFloat32, shape);
  float* const to = plain.values<float>().data();
  if (packed->dtype() == DType::kBFloat16) {
    UnpackFilters(layout,
                  &packed->values<BFloat16>()[first_panel * PairedPanelSize(layout.depth())], to);
  } else {
    UnpackFilters(layout, &packed->values<float>()[first_panel * layout.depth() * kPanelWidth], to);
  }
  return plain;
}

OperatorDef MakeLayer(Graph& graph, const Node& node, std::string_view type,
                      const std::string& filters, int64_t outputs, int bias) {
  Tensor shift(DType::kFloat32, {outputs});
  if (node.input_count() > bias) {
    std::ranges::copy(graph.constant(node.input(bias))->values<float>(),
                      shift.values<float>().begin());
  }
  return MakeLayer(graph, node, type, filters, std::move(shift));
}

OperatorDef MakeLayer(Graph& graph, const Node& node, std::string_view type,
                      const std::string& filters, Tensor shift) {
  const int64_t outputs = shift.shape().elements();
  const std::string& w = node.input(1);
  OperatorDef def = MakeOperator(
      type,
      {node.input(0), filters,
       graph.NewConstant(w + "/scale", Tensor::Of({outputs}, std::vector(outputs, 1.0F))),
       graph.NewConstant(w + "/shift", std::move(shift))},
      {node.output()});
  def.set_engine(node.def().engine());
  return def;
}

void CopyConvArguments(const Node& node, OperatorDef& def) {
  constexpr std::array kLayerArguments = {
      "low",      "high",    "first_channel", "all_channels", "broadcast_residual",
      "features", "weights", "plain_weights", "scales",       "shifts"};
  for (const Argument& arg : node.def().arg()) {
    // An argument that Conv ignores must not pass for one of the packed layer's.
    if (std::ranges::count(kLayerArguments, arg.name()) == 0) *def.add_arg() = arg;
  }
}

void EmitConv(Graph& graph, const Node& node, OperatorDef def) {
  CopyConvArguments(node, def);
  internal::ResetArgument(def, "order").set_s("NHWC");
  if (node.As<Conv>()->args.window.channels_last())
    return graph.Emit(std::move(def), node.sources());
  const int rank = graph.type(node.input(1)).rank.value();
  const std::string x = graph.NewValue(node.input(0) + "/nhwc");
  const std::string y = graph.NewValue(node.output() + "/nhwc");
  def.set_input(0, x);
  def.set_output(0, y);
  graph.Emit(MakeReorder<ToChannelsLast>(node.input(0), x, rank));
  graph.Emit(std::move(def), node.sources());
  graph.Emit(MakeReorder<ToChannelsFirst>(y, node.output(), rank));
}

void PackWeights(Graph& graph) {
  if (graph.device().is_cuda()) {
    MakeGpuConvolutions(graph);
  } else {
    Rewrite(graph, Op<Conv>(), [&](const Node& node) { return PackConv(graph, node); });
  }
  PackFullyConnected(graph);
}

}  // namespace doppio::ops
