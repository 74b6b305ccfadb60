// What a packed layer can do to its sums before it stores them.
#include <cmath>

#include "doppio/compiler/fused/quantized_layers.h"
#include "doppio/compiler/fused/sparse.h"
#include "doppio/compiler/passes/queries.h"
#include "doppio/operators/conv/conv.h"
#include "doppio/operators/elementwise/activations.h"
#include "doppio/operators/elementwise/unary.h"
#include "doppio/operators/norm/batch_norm.h"

namespace doppio::ops {
namespace {

NodePattern AnyPackedLayer() {
  return Op<PackedConv, PackedFC, SparseConv, SparseFC, QuantizedConv, QuantizedFC>();
}

// An epilogue scales and shifts, then adds a residual, then clamps. So an operator can only join
// one that does not yet do anything later.
bool CanTakeClamp(const Node& layer) {
  return !Clamp{layer.Arg<float>("low"), layer.Arg<float>("high")};
}

bool CanTakeResidual(const Node& layer) {
  return CanTakeClamp(layer) && layer.input_count() == PackedLayer::kResidual;
}

// y = x * scale + shift
struct Affine {
  double scale;
  double shift;
};
using AffineOfChannel = std::function<Affine(int64_t)>;

// A folded SpatialBN subtracts its mean after scaling, so the result keeps the rounding error of
// the scaled mean. Up to this size the error is about 1e-4.
constexpr double kMaxScaledMean = 1024;

double ValueOf(const Tensor& constant, int64_t channel) {
  return constant.values<float>()[constant.shape().elements() == 1 ? 0 : channel];
}

// None, but for a convolution on a GPU that keeps its channels first.
int AxesAfterChannels(const Graph& graph, const Node& layer) {
  const PackedConv* conv = layer.As<PackedConv>();
  if (conv == nullptr || conv->args.window.channels_last()) return 0;
  return graph.type(layer.input(PackedLayer::kFilters)).rank.value() - 2;
}

// What `node` does to the output of `layer`, if that is an affine map for each of its channels.
AffineOfChannel AffineOf(const Graph& graph, const Node& layer, const Node& node) {
  const std::optional<int> rank = graph.type(layer.output()).rank;
  const int64_t channels =
      layer.Is<ConvTranspose>()
          ? *std::prev(graph.constant(layer.input(1))->shape().end()) *
                layer.As<ConvTranspose>()->args.group
          : graph.constant(layer.input(PackedLayer::kScale))->shape().elements();
  const bool layer_first = node.input(0) == layer.output();
  std::vector<const Tensor*> others;
  for (const std::string& input : node.def().input()) {
    if (input == layer.output()) continue;
    if (others.emplace_back(FloatConstant(graph, input)) == nullptr) return {};
    const int64_t elements = others.back()->shape().elements();
    if (elements != channels && (elements != 1 || !IsArithmetic(node))) return {};
  }
  const int inner_axes = AxesAfterChannels(graph, layer);
  const auto per_channel = [&](const Order& order) {
    return layer_first &&
           (order.channels_last() ? inner_axes == 0 && rank >= 2 : rank == 2 + inner_axes);
  };
  if (const AffineChannel* affine = node.As<AffineChannel>()) {
    if (!per_channel(affine->order)) return {};
    return [others](int64_t c) { return Affine{ValueOf(*others[0], c), ValueOf(*others[1], c)}; };
  }
  if (const SpatialBN* norm = node.As<SpatialBN>()) {
    if (!norm->is_test || !per_channel(norm->order)) return {};
    const auto scale_of = [others, epsilon = norm->epsilon](int64_t c) {
      return ValueOf(*others[0], c) / std::sqrt(ValueOf(*others[3], c) + epsilon);
    };
    for (int64_t c = 0; c < others[2]->shape().elements(); ++c) {
      if (std::abs(ValueOf(*others[2], c) * scale_of(c)) > kMaxScaledMean) return {};
    }
    return [others, scale_of](int64_t c) {
      const double scale = scale_of(c);
      return Affine{scale, ValueOf(*others[1], c) - ValueOf(*others[2], c) * scale};
    };
  }
  const Shape& shape = others[0]->shape();
  const int axis = shape.rank() - 1 - inner_axes;
  if (!IsArithmetic(node) || (node.Is<Div>() && !layer_first) || shape.rank() > rank.value_or(1) ||
      shape.elements() != (axis >= 0 ? shape[axis] : 1))
    return {};
  return [others, layer_first, &node](int64_t c) -> Affine {
    const double value = ValueOf(*others[0], c);
    if (node.Is<Add>()) return {1, value};
    if (node.Is<Sub>()) return layer_first ? Affine{1, -value} : Affine{-1, value};
    return {node.Is<Mul>() ? value : 1 / value, 0};
  };
}

bool FoldIntoEpilogue(Graph& graph, const Node& layer, const Node& node,
                      const AffineOfChannel& affine_of) {
  Tensor scales = *graph.constant(layer.input(PackedLayer::kScale));
  Tensor shifts = *graph.constant(layer.input(PackedLayer::kShift));
  for (int64_t c = 0; c < scales.shape().elements(); ++c) {
    const Affine affine = affine_of(c);
    float& scale = scales.values<float>()[c];
    float& shift = shifts.values<float>()[c];
    const Affine folded = {scale * affine.scale, shift * affine.scale + affine.shift};
    scale = static_cast<float>(folded.scale);
    shift = static_cast<float>(folded.shift);
    // A factor outside the range of float32 would lose the result, or make infinities that cancel.
    if ((folded.scale != 0 && !std::isnormal(scale)) || !std::isfinite(shift)) return false;
  }
  OperatorDef def = layer.def();
  def.set_input(PackedLayer::kScale,
                graph.NewConstant(node.output() + "/scale", std::move(scales)));
  def.set_input(PackedLayer::kShift,
                graph.NewConstant(node.output() + "/shift", std::move(shifts)));
  def.set_output(0, node.output());
  graph.EmitFused({&layer, &node}, std::move(def));
  return true;
}

// The same for a ConvTranspose, which is not packed. So the map goes into its filters and its bias.
bool FoldIntoFilters(Graph& graph, const Node& layer, const Node& node,
                     const AffineOfChannel& affine_of) {
  const bool biased = layer.input_count() == 3;
  if (biased && FloatConstant(graph, layer.input(2)) == nullptr) return false;
  Tensor filters = graph.constant(layer.input(1))->To({});
  const int64_t each = filters.shape()[filters.shape().rank() - 1];
  const int64_t groups = layer.As<ConvTranspose>()->args.group;
  Tensor bias =
      biased ? graph.constant(layer.input(2))->To({}) : Tensor(DType::kFloat32, {groups * each});
  if (bias.shape().elements() != groups * each) return false;
  const std::span<float> weights = filters.values<float>();
  const int64_t group_size = std::ssize(weights) / groups;
  for (int64_t c = 0; c < groups * each; ++c) {
    const Affine affine = affine_of(c);
    float& shift = bias.values<float>()[c];
    shift = static_cast<float>(shift * affine.scale + affine.shift);
    if (!std::isfinite(shift)) return false;
    for (int64_t i = c / each * group_size + c % each; i < (c / each + 1) * group_size; i += each) {
      const double exact = weights[i] * affine.scale;
      weights[i] = static_cast<float>(exact);
      if (exact != 0 && !std::isnormal(weights[i])) return false;
    }
  }
  OperatorDef def = layer.def();
  def.set_input(1, graph.NewConstant(node.output() + "/filters", std::move(filters)));
  *(biased ? def.mutable_input(2) : def.add_input()) =
      graph.NewConstant(node.output() + "/bias", std::move(bias));
  def.set_output(0, node.output());
  graph.EmitFused({&layer, &node}, std::move(def));
  return true;
}

}  // namespace

void SetClamp(OperatorDef& def, const Node& activation) {
  const Clip* clip = activation.As<Clip>();
  const Clamp clamp = clip != nullptr ? Clamp{clip->f.min, clip->f.max} : Clamp{.low = 0};
  internal::ResetArgument(def, "low").set_f(clamp.low);
  internal::ResetArgument(def, "high").set_f(clamp.high);
}

void FoldChannelAffines(Graph& graph) {
  const auto has_nhwc_filters = [&](const Node& node) {
    const Tensor* filters = FloatConstant(graph, node.input(1));
    return node.As<ConvTranspose>()->args.window.channels_last() && filters != nullptr &&
           filters->shape().rank() >= 3;
  };
  const Node* layer = nullptr;
  const auto foldable = Either(AnyPackedLayer().Where(CanTakeResidual).As(layer),
                               Op<ConvTranspose>().Where(has_nhwc_filters).As(layer));
  Rewrite(graph, Op<SpatialBN, AffineChannel, Add, Sub, Mul, Div>(foldable).InEitherOrder(),
          [&](const Node& node) {
            const AffineOfChannel affine = AffineOf(graph, *layer, node);
            const auto fold = layer->Is<ConvTranspose>() ? FoldIntoFilters : FoldIntoEpilogue;
            return affine && fold(graph, *layer, node, affine);
          });
}

void FuseEpilogues(Graph& graph) {
  const Node* layer = nullptr;
  const NodePattern packed = AnyPackedLayer().As(layer);
  std::string residual;
  const NodePattern sum = Op<Add, Sum>(packed.Where(CanTakeResidual), Any(residual));
  Rewrite(graph, sum.InEitherOrder(), [&](const Node& node) {
    if (node.Is<Add>() ? !IsArithmetic(node) : node.input_count() != 2) return false;
    OperatorDef def = layer->def();
    def.add_input(residual);
    if (node.Is<Add>()) internal::ResetArgument(def, "broadcast_residual").set_i(1);
    def.set_output(0, node.output());
    graph.EmitFused({layer, &node}, std::move(def));
    return true;
  });
  Rewrite(graph, Op<Relu, Clip>(packed.Where(CanTakeClamp)), [&](const Node& node) {
    OperatorDef def = layer->def();
    SetClamp(def, node);
    def.set_output(0, node.output());
    graph.EmitFused({layer, &node}, std::move(def));
    return true;
  });
}

}  // namespace doppio::ops
