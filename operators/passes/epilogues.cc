// What a packed layer can do to its sums before it stores them.
#include <cmath>

#include "doppio/operators/conv/transposed.h"
#include "doppio/operators/elementwise/activations.h"
#include "doppio/operators/elementwise/unary.h"
#include "doppio/operators/fused/packed.h"
#include "doppio/operators/norm/batch_norm.h"
#include "doppio/operators/passes/arithmetic_node.h"
#include "doppio/runtime/op/arguments.h"

namespace doppio::ops {
namespace {

// The packed layer that writes `value` for one reader, and has not been clamped.
const Node* OpenLayer(const Graph& graph, const std::string& value) {
  const Node* node = graph.SoleWriter(value);
  if (node == nullptr) return nullptr;
  const PackedLayer* layer = node->As<PackedConv>();
  if (layer == nullptr) layer = node->As<PackedFC>();
  return layer != nullptr && !layer->clamp ? node : nullptr;
}

const Node* LayerWithoutResidual(const Graph& graph, const std::string& value) {
  const Node* node = OpenLayer(graph, value);
  return node != nullptr && node->def().input_size() == PackedLayer::kResidual ? node : nullptr;
}

// y = x * scale + shift
struct Affine {
  double scale;
  double shift;
};
using AffineOfChannel = std::function<Affine(int64_t)>;

// Folded, SpatialBN subtracts its mean after scaling, and the result keeps the rounding of that
// product. Up to here that is about 1e-4.
constexpr double kMostCancelled = 1024;

double ValueOf(const Tensor& constant, int64_t channel) {
  return constant.values<float>()[constant.shape().elements() == 1 ? 0 : channel];
}

// What `node` does to its input at position `input`, if that is an affine map along the last axis.
AffineOfChannel AffineOf(const Graph& graph, const Node& node, int input) {
  const Shape& x = graph.spec(node.input(input)).shape;
  std::vector<internal::Constant> others;
  for (int i = 0; i < node.def().input_size(); ++i) {
    if (i == input) continue;
    others.push_back(graph.constant(node.input(i)));
    if (!others.back() || others.back()->device().is_cuda()) return {};
  }
  const auto per_channel = [&](const Order& order) {
    return input == 0 && (order.channels_last() || x.rank() == 2);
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
      if (std::abs(ValueOf(*others[2], c) * scale_of(c)) > kMostCancelled) return {};
    }
    return [others, scale_of](int64_t c) {
      const double scale = scale_of(c);
      return Affine{scale, ValueOf(*others[1], c) - ValueOf(*others[2], c) * scale};
    };
  }
  const std::optional<ArithmeticNode> op = ArithmeticNode::Plain(node);
  if (!op || op->shapes.c != x || (op->arithmetic == Arithmetic::kDiv && input == 1)) return {};
  const Shape& shape = others[0]->shape();
  if (shape.rank() > 0 && shape.elements() != shape[shape.rank() - 1]) return {};
  return [others, input, arithmetic = op->arithmetic](int64_t c) -> Affine {
    const double value = ValueOf(*others[0], c);
    if (arithmetic == Arithmetic::kAdd) return {1, value};
    if (arithmetic == Arithmetic::kSub) return input == 0 ? Affine{1, -value} : Affine{-1, value};
    return {arithmetic == Arithmetic::kMul ? value : 1 / value, 0};
  };
}

bool FoldAffine(Graph& graph, const Node& layer, const Node& node,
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
    // What float32 cannot hold would lose the result, or make infinities that cancel.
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

// The same for a ConvTranspose, which is not packed. So its filters and its bias take the map in.
bool FoldIntoFilters(Graph& graph, const Node& layer, const Node& node,
                     const AffineOfChannel& affine_of) {
  const bool biased = layer.def().input_size() == 3;
  if (!graph.constant(layer.input(1)) || (biased && !graph.constant(layer.input(2)))) return false;
  Tensor filters = graph.constant(layer.input(1))->To({});
  const int64_t each = filters.shape()[filters.shape().rank() - 1];
  const int64_t groups = layer.As<ConvTranspose>()->group;
  Tensor bias =
      biased ? graph.constant(layer.input(2))->To({}) : Tensor(DType::kFloat32, {groups * each});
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

const Node* TransposedLayer(const Graph& graph, const std::string& value) {
  const Node* node = graph.SoleWriter(value);
  const ConvTranspose* layer = node != nullptr ? node->As<ConvTranspose>() : nullptr;
  return layer != nullptr && layer->window.channels_last() ? node : nullptr;
}

std::optional<Clamp> ClampOf(const Node& node) {
  if (const Clip* clip = node.As<Clip>()) return Clamp{clip->f.min, clip->f.max};
  return node.Is<Relu>() ? std::optional(Clamp{.low = 0}) : std::nullopt;
}

bool AddsTwoAlike(const Graph& graph, const Node& node) {
  const std::optional<ArithmeticNode> op = ArithmeticNode::Of(node);
  const bool adds = op ? op->arithmetic == Arithmetic::kAdd : node.Is<Sum>();
  return adds && node.def().input_size() == 2 &&
         graph.spec(node.input(0)) == graph.spec(node.input(1));
}

}  // namespace

void FoldChannelAffines(Graph& graph) {
  graph.Rewrite([&](const Node& node) {
    for (int i = 0; i < std::min(node.def().input_size(), 2); ++i) {
      const Node* packed = LayerWithoutResidual(graph, node.input(i));
      const Node* layer = packed != nullptr ? packed : TransposedLayer(graph, node.input(i));
      const AffineOfChannel affine = layer != nullptr ? AffineOf(graph, node, i) : nullptr;
      if (affine)
        return (packed != nullptr ? FoldAffine : FoldIntoFilters)(graph, *layer, node, affine);
    }
    return false;
  });
}

void FuseEpilogues(Graph& graph) {
  graph.Rewrite([&](const Node& node) {
    const std::optional<Clamp> clamp = ClampOf(node);
    if (!clamp && !AddsTwoAlike(graph, node)) return false;
    for (int i = 0; i < node.def().input_size(); ++i) {
      const Node* layer = (clamp ? OpenLayer : LayerWithoutResidual)(graph, node.input(i));
      if (layer == nullptr) continue;
      OperatorDef def = layer->def();
      if (clamp) {
        internal::ResetArgument(def, "low").set_f(clamp->low);
        internal::ResetArgument(def, "high").set_f(clamp->high);
      } else {
        def.add_input(node.input(1 - i));
      }
      def.set_output(0, node.output());
      graph.EmitFused({layer, &node}, std::move(def));
      return true;
    }
    return false;
  });
}

}  // namespace doppio::ops
