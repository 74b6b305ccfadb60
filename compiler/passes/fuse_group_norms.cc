// Reshape(InstanceNorm(Reshape(x, [0, groups, -1]), 1, 0), Shape(x)) * gamma + beta
#include "doppio/compiler/passes/queries.h"

namespace doppio::ops {
namespace {

// The groups into which a Reshape cuts each sample, or 0 if it does something else.
int64_t GroupsOfReshape(const Graph& graph, const Node& reshape) {
  const Tensor* sizes =
      reshape.input_count() == 2 ? graph.constant(reshape.input(1)).get() : nullptr;
  if (sizes == nullptr || sizes->spec() != TensorSpec{DType::kInt64, {3}} ||
      reshape.Arg<std::optional<int64_t>>("allowzero").value_or(0) != 0)
    return 0;
  const std::span<const int64_t> values = sizes->values<int64_t>();
  return values[0] == 0 && values[1] > 0 && values[2] == -1 ? values[1] : 0;
}

bool IsWholeShapeOf(const Graph& graph, const std::string& sizes, const std::string& x) {
  const Node* shape = graph.writer(sizes);
  return shape != nullptr && shape->Is("Shape") && shape->input(0) == x &&
         shape->Arg<Integers>("axes").empty() && shape->Arg<int64_t>("start") == 0 &&
         !shape->Arg<std::optional<int64_t>>("end");
}

bool OnlyNormalizes(const Graph& graph, const Node& norm, int64_t groups) {
  const auto repeats = [&](int input, float value) {
    const Tensor* constant = FloatConstant(graph, norm.input(input));
    return constant != nullptr && constant->shape().elements() == groups &&
           std::ranges::count(constant->values<float>(), value) == groups;
  };
  return norm.Arg<std::string>("order") == "NCHW" && repeats(1, 1) && repeats(2, 0);
}

// The channels of images of this rank for which a constant has a value each. Otherwise 0.
int64_t ChannelsOfConstant(const Graph& graph, const std::string& value, int rank) {
  const Tensor* constant = FloatConstant(graph, value);
  if (constant == nullptr) return 0;
  const Shape& shape = constant->shape();
  const int axis = shape.rank() - rank + 1;
  const bool fits = (axis == 0 || axis == 1) && shape[axis] == shape.elements();
  return fits && shape.elements() > 1 ? shape.elements() : 0;
}

}  // namespace

void FuseGroupNorms(Graph& graph) {
  const auto named = [](std::string_view type, auto... inputs) {
    return NodePattern([type](const Node& node) { return node.Is(type); }, {inputs...});
  };
  std::string x;
  std::string sizes;
  std::string gamma;
  std::string beta;
  const Node* group = nullptr;
  const Node* norm = nullptr;
  const Node* ungroup = nullptr;
  const Node* scale = nullptr;
  const NodePattern normalized = named("InstanceNorm", named("Reshape", Any(x)).As(group)).As(norm);
  const NodePattern image = named("Reshape", normalized, Any(sizes)).As(ungroup);
  const NodePattern scaled = Op<Mul>(image, Any(gamma)).Where(IsArithmetic).As(scale);
  Rewrite(graph, Op<Add>(scaled, Any(beta)).Where(IsArithmetic), [&](const Node& shift) {
    const int64_t groups = GroupsOfReshape(graph, *group);
    const int rank = graph.type(x).rank.value_or(0);
    if (groups == 0 || rank < 2 || !IsWholeShapeOf(graph, sizes, x) ||
        !OnlyNormalizes(graph, *norm, groups))
      return false;
    const int64_t channels = ChannelsOfConstant(graph, gamma, rank);
    if (channels == 0 || channels % groups != 0 ||
        ChannelsOfConstant(graph, beta, rank) != channels)
      return false;
    OperatorDef def = MakeOperator("GroupNorm", {x, gamma, beta}, {shift.output()});
    internal::ResetArgument(def, "group").set_i(groups);
    internal::ResetArgument(def, "epsilon").set_f(norm->Arg<float>("epsilon"));
    graph.EmitFused({group, norm, ungroup, scale, &shift}, std::move(def));
    return true;
  });
}

}  // namespace doppio::ops
