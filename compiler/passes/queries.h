// Questions that several passes ask about a node.
#pragma once

#include "doppio/compiler/fused/packed.h"
#include "doppio/compiler/fused/reorder.h"
#include "doppio/compiler/graph/pattern.h"
#include "doppio/compiler/passes/passes.h"
#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/elementwise/sum.h"
#include "doppio/runtime/op/arguments.h"

namespace doppio::ops {

using internal::MakeOperator;
using internal::Names;
using internal::Node;
using internal::pattern::Any;
using internal::pattern::NodePattern;
using internal::pattern::Op;

// Add, Sub, Mul or Div, broadcasting by NumPy's rule and not by `broadcast: 1`.
inline bool IsArithmetic(const Node& node) {
  return node.Is<Add, Sub, Mul, Div>() && !node.Arg<bool>("broadcast");
}

// Null unless the value is a constant of float32.
inline const Tensor* FloatConstant(const Graph& graph, const std::string& value) {
  const Tensor* tensor = graph.constant(value).get();
  return tensor != nullptr && tensor->dtype() == DType::kFloat32 ? tensor : nullptr;
}

// A copy of a constant with the same elements in another shape.
inline std::string ReshapedConstant(Graph& graph, const std::string& name, const Shape& shape) {
  Tensor copy = graph.constant(name)->To({});
  copy.Resize({copy.dtype(), shape});
  return graph.NewConstant(name, std::move(copy));
}

// Gives a fused operator the arguments `low` and `high`, from a Relu or a Clip.
void SetClamp(OperatorDef& def, const Node& activation);

// ToChannelsLast or ToChannelsFirst, for images of this rank.
template <class Direction>
OperatorDef MakeReorder(const std::string& from, const std::string& to, int rank) {
  OperatorDef def = MakeOperator(Direction::kName, {from}, {to});
  if (rank != kImageRank) internal::ResetArgument(def, "rank").set_i(rank);
  return def;
}

// The kernel, strides, pads and channels of a convolution with filters of shape `w`. Its image
// sizes are made up. Nothing, unless it has 1 or 2 spatial axes and its arguments are right.
inline std::optional<Convolution> GeometryOf(const ConvArgs& args, const Shape& w) try {
  constexpr int64_t kSide = 1 << 16;
  if (!IsImageRank(w.rank())) return std::nullopt;
  const InputSpec filters = {{DType::kFloat32, w}};
  const int64_t channels = Shape{args.window.Channels(filters), args.group}.elements();
  const Shape x = Shape{1, kSide, kSide, kSide}.Before(w.rank()).With(
      args.window.channels_last() ? w.rank() - 1 : 1, channels);
  return args.Resolve({{DType::kFloat32, x}}, filters);
} catch (const Error&) {
  return std::nullopt;
}

// The same for a PackedConv.
inline Convolution PackedGeometryOf(const Graph& graph, const Node& layer) {
  const Shape& packed = graph.constant(layer.input(PackedLayer::kFilters))->shape();
  const int64_t filters = graph.constant(layer.input(PackedLayer::kScale))->shape().elements();
  return GeometryOf(layer.As<PackedConv>()->args, packed.Before(packed.rank() - 1).With(0, filters))
      .value();
}

}  // namespace doppio::ops
