// The conversions around an integer layer's epilogue, or around an Add, go into it.
#include <cmath>

#include "doppio/compiler/fused/quantized_layers.h"
#include "doppio/compiler/passes/precision.h"
#include "doppio/compiler/passes/quantized.h"
#include "doppio/operators/elementwise/unary.h"

namespace doppio::ops {
namespace {

NodePattern AnyIntegerLayer() { return Op<QuantizedConv, QuantizedFC>(); }

// An Add that is not to stay in float32.
NodePattern AdditionOf(const Graph& graph, auto... terms) {
  return Op<Add>(std::move(terms)...).Where([&graph](const Node& node) {
    return IsArithmetic(node) && !KeepsFloat32(graph, node);
  });
}

void ReadQuantizedResiduals(Graph& graph) {
  Rewrite(graph, AnyIntegerLayer(), [&](const Node& layer) {
    if (layer.input_count() <= PackedLayer::kResidual) return false;
    const std::optional<QuantizedBytes> residual =
        BeforeDequantizing(graph, layer.input(PackedLayer::kResidual));
    if (!residual) return false;
    OperatorDef def = layer.def();
    def.set_input(PackedLayer::kResidual, residual->bytes);
    QuantizationArgs::Set(def, QuantizationArgs::kResidual, residual->quantization);
    graph.Emit(std::move(def), layer.sources());
    return true;
  });
}

// An epilogue that writes uint8 needs finite scales. Those of a dynamic X may be infinite.
bool HasFiniteScales(const Graph& graph, const Node& layer) {
  const auto* conv = layer.As<QuantizedConv>();
  const auto x = (conv != nullptr ? conv->x : layer.As<QuantizedFC>()->x).get();
  const auto finite = [&](float scale) { return std::isfinite(scale * x->scale); };
  return x && std::ranges::all_of(graph.constant(layer.input(PackedLayer::kScale))->values<float>(),
                                  finite);
}

void WriteQuantizedResults(Graph& graph) {
  const Node* layer = nullptr;
  Rewrite(graph, Op<QuantizeTensor>(AnyIntegerLayer().As(layer)), [&](const Node& quantize) {
    if (!HasFiniteScales(graph, *layer)) return false;
    OperatorDef def = layer->def();
    QuantizationArgs::Set(def, QuantizationArgs::kY, quantize.As<QuantizeTensor>()->y.value());
    def.set_output(0, quantize.output());
    graph.EmitFused({layer, &quantize}, std::move(def));
    return true;
  });
}

void AddQuantizedTerms(Graph& graph) {
  using internal::pattern::Collect;
  std::vector<const Node*> parts;
  const auto sum = Collect(AdditionOf(graph), parts);
  const auto result = internal::pattern::Either(sum, Collect(Op<Relu, Clip>(sum), parts));
  Rewrite(graph, Op<QuantizeTensor>(result), [&](const Node& quantize) {
    const std::optional<QuantizedBytes> a = BeforeDequantizing(graph, parts[0]->input(0));
    const std::optional<QuantizedBytes> b = BeforeDequantizing(graph, parts[0]->input(1));
    if (!a || !b) return false;
    OperatorDef def = MakeOperator(QuantizedAdd::kName, {a->bytes, b->bytes}, {quantize.output()});
    QuantizationArgs::Set(def, QuantizationArgs::kX, a->quantization);
    QuantizationArgs::Set(def, QuantizationArgs::kResidual, b->quantization);
    QuantizationArgs::Set(def, QuantizationArgs::kY, quantize.As<QuantizeTensor>()->y.value());
    if (parts.size() > 1) SetClamp(def, *parts[1]);
    std::vector<const Node*> nodes = parts;
    nodes.push_back(&quantize);
    graph.EmitFused(nodes, std::move(def));
    return true;
  });
}

}  // namespace

void FuseRoundedResiduals(Graph& graph) {
  const Node* layer = nullptr;
  const Node* quantize = nullptr;
  const Node* dequantize = nullptr;
  std::string residual;
  const auto has_no_residual = [](const Node& node) {
    return node.input_count() == PackedLayer::kResidual;
  };
  const NodePattern bytes =
      Op<QuantizeTensor>(AnyIntegerLayer().Where(has_no_residual).As(layer)).As(quantize);
  const NodePattern rounded = Op<DequantizeTensor>(bytes).As(dequantize);
  Rewrite(graph, AdditionOf(graph, rounded, Any(residual)).InEitherOrder(), [&](const Node& add) {
    const Quantization grid = quantize->As<QuantizeTensor>()->y.value();
    if (grid != dequantize->As<DequantizeTensor>()->x.value() || !HasFiniteScales(graph, *layer))
      return false;
    OperatorDef def = layer->def();
    def.add_input(residual);
    internal::ResetArgument(def, "broadcast_residual").set_i(1);
    QuantizationArgs::Set(def, QuantizationArgs::kRounded, grid);
    def.set_output(0, add.output());
    graph.EmitFused({layer, quantize, dequantize, &add}, std::move(def));
    return true;
  });
}

void FuseRequantization(Graph& graph) {
  const auto converts = [](const Node& node) {
    return node.Is<QuantizeTensor, DequantizeTensor>();
  };
  if (std::ranges::none_of(graph.nodes(), converts)) return;
  ReadQuantizedResiduals(graph);
  WriteQuantizedResults(graph);
  AddQuantizedTerms(graph);
  DropDeadOperators(graph);
}

}  // namespace doppio::ops
