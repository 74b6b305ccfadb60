// Caffe2's quantised nets already have integer layers, so only their epilogues are left to fuse.
#include "doppio/compiler/fused/int8_epilogue.h"
#include "doppio/compiler/passes/queries.h"
#include "doppio/operators/int8/arithmetic.h"

namespace doppio::ops {
namespace {

// The node as its `Base`, if it is one of the operators. Otherwise null.
template <class Base, class... Ops>
const Base* AsOneOf(const Node& node) {
  const Base* found = nullptr;
  ((found = node.Is<Ops>() ? node.As<Ops>() : found), ...);
  return found;
}

Quantization StatedBy(const Node& node, const ResultQuantization& result) {
  return node.op().WithErrorContext([&] { return result.Stated(); });
}

// Of the result of a layer, which may be fused already.
Quantization QuantizationOfLayer(const Node& layer) {
  if (layer.input_count() > Int8Layer::kResidual) {
    return {layer.Arg<float>("sum_scale"),
            static_cast<int32_t>(layer.Arg<int64_t>("sum_zero_point"))};
  }
  const auto* fc = AsOneOf<Int8FC, Int8FC, FusedInt8FC>(layer);
  const auto* conv = AsOneOf<Int8Convolution, Int8Conv, FusedInt8Conv>(layer);
  return StatedBy(layer, fc != nullptr ? fc->layer.result : conv->layer.result);
}

// `layer` as a fused operator that writes the output of `last`.
OperatorDef FusedInt8Layer(const Node& layer, const Node& last, bool relu) {
  OperatorDef def = layer.def();
  def.set_type(
      std::string(layer.Is<Int8FC, FusedInt8FC>() ? FusedInt8FC::kName : FusedInt8Conv::kName));
  def.set_output(0, last.output());
  internal::ResetArgument(def, "relu").set_i(relu ? 1 : 0);
  return def;
}

}  // namespace

void FuseInt8Epilogues(Graph& graph) {
  const Node* layer = nullptr;
  std::string residual;
  // The residual's place is after the bias.
  const auto has_bias = [](const Node& node) { return node.input_count() == Int8Layer::kResidual; };
  const NodePattern sums = Op<Int8Add, Int8AddRelu, Int8Sum, Int8SumRelu>(
      Op<Int8Conv, Int8FC>().Where(has_bias).As(layer), Any(residual));
  Rewrite(graph, sums.InEitherOrder(), [&](const Node& node) {
    if (node.input_count() != 2) return false;
    const auto& sum = *AsOneOf<Int8Summation, Int8Add, Int8AddRelu, Int8Sum, Int8SumRelu>(node);
    const Quantization y = StatedBy(node, sum.result);
    OperatorDef def = FusedInt8Layer(*layer, node, sum.relu);
    def.add_input(residual);
    internal::ResetArgument(def, "sum_scale").set_f(y.scale);
    internal::ResetArgument(def, "sum_zero_point").set_i(y.zero_point);
    graph.EmitFused({layer, &node}, std::move(def));
    return true;
  });
  const NodePattern layers = Op<Int8Conv, Int8FC, FusedInt8Conv, FusedInt8FC>().As(layer);
  Rewrite(graph, Op<Int8Relu>(layers), [&](const Node& node) {
    // If not, the Relu stays to report its error.
    if (!node.As<Int8Relu>()->result.Keeps(QuantizationOfLayer(*layer))) return false;
    graph.EmitFused({layer, &node}, FusedInt8Layer(*layer, node, /*relu=*/true));
    return true;
  });
}

}  // namespace doppio::ops
