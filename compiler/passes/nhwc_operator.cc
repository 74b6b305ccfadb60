#include "doppio/compiler/passes/nhwc_operator.h"

#include <numeric>

#include "doppio/base/lists.h"
#include "doppio/compiler/passes/queries.h"
#include "doppio/operators/movement/concat.h"

namespace doppio::ops {
namespace {

using MaybeNhwc = std::optional<NhwcOperator>;

bool IsAnyOf(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::any_of(types, [&](std::string_view type) { return node.Is(type); });
}

// Works element by element, on inputs that broadcast by NumPy's rule.
bool Broadcasts(const Node& node) {
  if (node.Is("PRelu")) return node.Arg<bool>("broadcast");
  return IsArithmetic(node) ||
         (IsAnyOf(node, {"Maximum", "Minimum"}) && !node.Arg<bool>("broadcast"));
}

Integers AxesBetween(int64_t begin, int64_t end) {
  Integers axes(std::max<int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

// Where an axis is once the channels are last. Nothing, if it is out of range.
std::optional<int64_t> NhwcAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) return std::nullopt;
  axis = (axis + rank) % rank;
  return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

// The node, with the argument `axes` naming where these axes have gone.
MaybeNhwc WithMovedAxes(const Node& node, const Integers& axes, int rank, int outputs = 1) {
  if (axes.empty()) return std::nullopt;
  NhwcOperator nhwc = {node.def(), 1, outputs};
  Argument& moved = internal::ResetArgument(nhwc.def, "axes");
  for (const int64_t axis : axes) {
    const std::optional<int64_t> position = NhwcAxis(axis, rank);
    if (!position) return std::nullopt;
    moved.add_ints(*position);
  }
  return nhwc;
}

Integers AxesOr(const Node& node, const Integers& fallback) {
  const auto& axes = node.Arg<Integers>("axes");
  return axes.empty() ? fallback : axes;
}

// How many outputs are images, for an operator that has an `order`. 0 for any other.
int ImagesWithOrder(const Node& node) {
  const int outputs = node.def().output_size();
  if (IsAnyOf(node, {"LRN", "PRelu", "AffineChannel", "ChannelShuffle", "ResizeNearest"}))
    return outputs;
  if (IsAnyOf(node, {"GroupNorm", "InstanceNorm", "RoIAlign"})) return 1;
  if (node.Is("SpatialBN")) return node.Arg<bool>("is_test") ? outputs : 0;
  // MaxPool's indices depend on the order.
  return IsAnyOf(node, {"MaxPool", "AveragePool", "LpPool"}) && outputs == 1 ? 1 : 0;
}

MaybeNhwc WithNhwcOrder(const Node& node, int inputs, int outputs) {
  if (node.Arg<std::string>("order") == "NHWC") return std::nullopt;
  NhwcOperator nhwc = {node.def(), inputs, outputs};
  internal::ResetArgument(nhwc.def, "order").set_s("NHWC");
  return nhwc;
}

MaybeNhwc NhwcPieces(const Node& node, const ConcatArgs& args, int rank, int inputs, int outputs) {
  const std::optional<int64_t> axis = NhwcAxis(args.Axis(), rank);
  if (args.Stacks() || !axis) return std::nullopt;
  NhwcOperator nhwc = {node.def(), inputs, outputs};
  internal::ResetArgument(nhwc.def, "axis").set_i(*axis);
  internal::RemoveArgument(nhwc.def, "add_axis");
  return nhwc;
}

MaybeNhwc NhwcReduction(const Node& node, int rank) {
  if (node.input_count() > 1) return std::nullopt;
  const bool keeps_axes = node.Arg<bool>("keepdims");
  MaybeNhwc nhwc = WithMovedAxes(node, node.Arg<Integers>("axes"), rank, keeps_axes ? 1 : 0);
  if (!nhwc || keeps_axes) return nhwc;
  // Without the channels, or without all spatial axes, both orders are the same.
  const auto reduces = [&](int64_t axis) {
    const auto& axes = node.Arg<Integers>("axes");
    return internal::Contains(axes, axis) || internal::Contains(axes, axis - rank);
  };
  return reduces(1) || std::ranges::all_of(AxesBetween(2, rank), reduces) ? nhwc : std::nullopt;
}

MaybeNhwc NhwcShape(const Node& node, int rank) {
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto start = node.Arg<int64_t>("start");
  const auto& end = node.Arg<std::optional<int64_t>>("end");
  if (!node.Arg<Integers>("axes").empty() && (start != 0 || end)) return std::nullopt;
  const Integers axes = AxesOr(node, AxesBetween(position(start), position(end.value_or(rank))));
  MaybeNhwc nhwc = WithMovedAxes(node, axes, rank, /*outputs=*/0);
  if (!nhwc) return std::nullopt;
  for (const char* name : {"start", "end"}) internal::RemoveArgument(nhwc->def, name);
  return nhwc;
}

MaybeNhwc NhwcFormOf(const Graph& graph, const Node& node, int rank) {
  const int inputs = node.input_count();
  if (IsUnaryFunction(node) || MapsQuantizedElements(node) || node.Is<Sum>() || Broadcasts(node))
    return NhwcOperator{node.def(), inputs, 1};
  if (const int outputs = ImagesWithOrder(node); outputs > 0)
    return WithNhwcOrder(node, 1, outputs);
  // Its filters are reordered like an image.
  if (node.Is<ConvTranspose>() && graph.constant(node.input(1))) return WithNhwcOrder(node, 2, 1);
  if (const auto* concat = node.As<Concat>())
    return NhwcPieces(node, concat->args, rank, inputs, 1);
  if (const auto* split = node.As<Split>())
    return NhwcPieces(node, split->args, rank, 1, node.def().output_size());
  if (IsAnyOf(node, {"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"}))
    return NhwcReduction(node, rank);
  if (node.Is("Shape")) return NhwcShape(node, rank);
  // Pad's fourth input would give the axes.
  if (IsAnyOf(node, {"Resize", "ResizeBytes"}) || (node.Is("Pad") && inputs < 4))
    return WithMovedAxes(node, AxesOr(node, AxesBetween(0, rank)), rank);
  if (node.Is("StridedSlice") && inputs == 1)
    return WithMovedAxes(
        node, AxesOr(node, AxesBetween(0, std::ssize(node.Arg<Integers>("starts")))), rank);
  return std::nullopt;
}

}  // namespace

std::optional<NhwcOperator> ToNhwc(const Graph& graph, const Node& node, int rank) {
  MaybeNhwc nhwc = NhwcFormOf(graph, node, rank);
  // Only those that broadcast mix ranks. For the others, one image vouches for all.
  for (int i = 0; nhwc && i < nhwc->inputs; ++i) {
    const std::optional<int> own = graph.type(node.input(i)).rank;
    const bool is_image = Broadcasts(node)
                              ? own == rank || (graph.constant(node.input(i)) && own < rank)
                              : own.value_or(rank) == rank;
    if (!is_image) return std::nullopt;
  }
  return nhwc;
}

}  // namespace doppio::ops
