// PackedConv and PackedFC on a GPU, where their weights are laid out as for Conv and FC.
#include <cmath>

#include "doppio/compiler/passes/pack_weights.h"
#include "doppio/compiler/passes/precision.h"
#include "doppio/kernels/map/in_float32.h"

namespace doppio::ops {
namespace {

// Tensor cores read the channels of a pixel together, and so does our depthwise kernel. cuDNN's
// kernels for plain float32 want the channels first. One order serves the whole net, since each
// change costs a transpose.
bool GainsFromChannelsLast(const Graph& graph) {
  const auto allows_tf32 = [](const Argument& arg) {
    return arg.name() == "allow_tf32" && arg.i() != 0;
  };
  const auto is_depthwise = [&](const Node& node) {
    const std::optional<Convolution> conv = ConstantConvOf(graph, node);
    return conv && IsDepthwise(*conv);
  };
  return graph.host().precision.precision != Precision::kFloat32 ||
         std::ranges::any_of(graph.original().arg(), allows_tf32) ||
         std::ranges::any_of(graph.nodes(), is_depthwise);
}

// A depthwise convolution has no use for tensor cores.
bool MultipliesMatrices(const Node& layer, const Tensor& w) {
  const PackedConv* conv = layer.As<PackedConv>();
  return conv == nullptr || !IsDepthwise(GeometryOf(conv->args, w.shape()).value());
}

bool OverflowsFloat16(const Tensor& w) {
  constexpr float kLargest = 65504;
  return std::ranges::any_of(w.values<float>(),
                             [](float x) { return std::isfinite(x) && std::abs(x) > kLargest; });
}

Tensor NarrowedCopy(const Tensor& w, DType dtype) {
  Tensor halves;
  halves.Resize({dtype, w.shape()});
  PrepareNarrowing(halves.spec()).run({std::array{w.data()}, std::array{halves.data()}});
  return halves;
}

}  // namespace

void MakeGpuConvolutions(Graph& graph) {
  const bool channels_last = GainsFromChannelsLast(graph);
  graph.Rewrite([&](const Node& node) {
    const std::optional<Convolution> conv = ConstantConvOf(graph, node);
    if (!conv) return false;
    const std::string& w = node.input(1);
    OperatorDef def = MakeLayer(graph, node, PackedConv::kName, w, conv->filters);
    internal::ResetArgument(def, "plain_weights").set_i(1);
    if (!channels_last || conv->window.channels_last) {
      CopyConvArguments(node, def);
      graph.Emit(std::move(def), node.sources());
      return true;
    }
    // The filters are reordered like an image, and FoldConstants does that once.
    const std::string filters = graph.NewValue(w + "/nhwc");
    graph.Emit(MakeReorder<ToChannelsLast>(w, filters, graph.type(w).rank.value()));
    def.set_input(PackedLayer::kFilters, filters);
    EmitConv(graph, node, std::move(def));
    return true;
  });
}

void RoundForTensorCores(Graph& graph) {
  const Precision precision = graph.host().precision.precision;
  if (precision == Precision::kFloat32) return;
  const DType dtype = precision == Precision::kFloat16 ? DType::kFloat16 : DType::kBFloat16;
  internal::NameMap<std::string> rounded;  // Layers that share their weights go on sharing them.
  Rewrite(graph, Op<PackedConv, PackedFC>(), [&](const Node& layer) {
    const std::string& filters = layer.input(PackedLayer::kFilters);
    const Tensor* w = FloatConstant(graph, filters);
    if (w == nullptr || KeepsFloat32(graph, layer) || !MultipliesMatrices(layer, *w) ||
        (dtype == DType::kFloat16 && OverflowsFloat16(*w)))
      return false;
    std::string& name = rounded[filters];
    if (name.empty())
      name = graph.NewConstant(fmt::format("{}/{}", filters, dtype), NarrowedCopy(*w, dtype));
    OperatorDef def = layer.def();
    def.set_input(PackedLayer::kFilters, name);
    graph.Emit(std::move(def), layer.sources());
    return true;
  });
}

void TrimEpilogues(Graph& graph) {
  Rewrite(graph, Op<PackedConv, PackedFC>(), [&](const Node& layer) {
    const auto is_all = [&](int input, float value) {
      return std::ranges::all_of(graph.constant(layer.input(input))->values<float>(),
                                 [&](float x) { return x == value; });
    };
    if (!is_all(PackedLayer::kScale, 1)) return false;
    OperatorDef def = layer.def();
    internal::ResetArgument(def, "scales").set_i(0);
    if (is_all(PackedLayer::kShift, 0)) internal::ResetArgument(def, "shifts").set_i(0);
    graph.Emit(std::move(def), layer.sources());
    return true;
  });
}

}  // namespace doppio::ops
