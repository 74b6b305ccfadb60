#include "doppio/compiler/onnx/operators/heads.h"

#include <cmath>

namespace doppio::onnx {
namespace {

Value SizesBetween(Node& node, const Value& x, int64_t start, int64_t end) {
  return node.Emit("Shape", {x}, {{"start", start}, {"end", end}}, DType::kInt64);
}

// The heads that have an axis of their own, which is 1 for [batch, length, heads * width].
Expression HeadsBeforeLength(Node& node, const Value& x) {
  const Value sizes =
      node.Emit("Concat", {SizesBetween(node, x, 1, -2), node.List({1})}, {{"axis", 0}});
  return {node,
          node.Emit("StridedSlice", {sizes}, {{"starts", Integers{0}}, {"ends", Integers{1}}})};
}

Value SwapHeadsAndLength(Node& node, const Value& unfolded) {
  return node.Emit("Transpose", {unfolded}, {{"axes", Integers{0, 1, 3, 2, 4}}});
}

// Gives K or V as many heads as Q has.
Value RepeatHeads(Node& node, const Value& x, const Value& q) {
  const Expression heads = AxisSize(node, q, 1);
  const Value repeats =
      node.Emit("Concat", {heads / AxisSize(node, x, 1), node.List({1, 1})}, {{"axis", 0}});
  const Value repeated =
      node.Emit("Expand", {node.Emit("ExpandDims", {x}, {{"dims", Integers{2}}}), repeats});
  return ReshapeTo(node, repeated,
                   {AxisSize(node, x, 0), heads, AxisSize(node, x, 2), AxisSize(node, x, 3)});
}

Value BiasWithWindow(Node& node, const AttentionInputs& in) {
  const KeyWindow& window = in.window;
  if (!window.hides_keys()) return in.bias;
  Expression queries = PositionsAlong(node, in.q, 2).Emit("ExpandDims", {{"dims", Integers{1}}});
  if (window.offset) queries = queries + window.offset;
  const Expression distance = PositionsAlong(node, in.k, 2) - queries;
  Value bias = in.bias ? in.bias : node.Scalar(0, in.q.dtype);
  if (window.after >= 0) bias = (distance > node.List({window.after})).Select(-INFINITY, bias);
  if (window.before >= 0) bias = (distance < node.List({-window.before})).Select(-INFINITY, bias);
  return bias;
}

}  // namespace

Expression AxisSize(Node& node, const Value& x, int64_t axis) {
  return {node, node.Emit("Shape", {x}, {{"axes", Integers{axis}}}, DType::kInt64)};
}

Expression PositionsAlong(Node& node, const Value& x, int64_t axis) {
  return AxisSize(node, x, axis).Emit("Squeeze", {{"dims", Integers{0}}}).Emit("Range");
}

Expression ReshapeTo(Node& node, const Value& x, const Values& lists) {
  return {node,
          node.Emit("Reshape", {x, node.Emit("Concat", lists, {{"axis", 0}})}, {{"allowzero", 1}})};
}

int64_t HeadCount(Node& node, std::string_view attribute) {
  const auto heads = node.Attribute<int64_t>(attribute);
  Require(heads > 0, "{} is {}, but must be at least 1", attribute, heads);
  return heads;
}

Value UnfoldHeads(Node& node, const Value& x, const Value& heads) {
  const Expression outer = HeadsBeforeLength(node, x);
  const Expression inner = Expression(node, heads) / outer;
  return ReshapeTo(
      node, x,
      {AxisSize(node, x, 0), outer, AxisSize(node, x, -2), inner, AxisSize(node, x, -1) / inner});
}

Value SplitHeads(Node& node, const Value& x, int64_t heads) {
  const Value unfolded = UnfoldHeads(node, x, node.List({heads}));
  return ReshapeTo(node, SwapHeadsAndLength(node, unfolded),
                   {AxisSize(node, x, 0), node.List({heads}), AxisSize(node, x, -2),
                    AxisSize(node, unfolded, -1)});
}

Value JoinHeads(Node& node, const Value& y, const Value& like) {
  const Expression outer = HeadsBeforeLength(node, like);
  const Expression inner = AxisSize(node, y, 1) / outer;
  const Value unfolded =
      ReshapeTo(node, y, {AxisSize(node, y, 0), outer, inner, SizesBetween(node, y, 2, 4)});
  return ReshapeTo(node, SwapHeadsAndLength(node, unfolded),
                   {SizesBetween(node, like, 0, -1), inner * AxisSize(node, y, 3)});
}

Value AppendKeys(Node& node, const Value& past, const Value& added) {
  return past ? node.Emit("Concat", {past, added}, {{"axis", 2}}) : added;
}

AttentionResults EmitAttention(Node& node, const AttentionInputs& in) {
  const KeyWindow& window = in.window;
  const bool is_causal = window.before < 0 && window.after == 0 && !window.offset;
  if (!in.bias && in.softcap == 0 && !in.shows_scores && (is_causal || !window.hides_keys())) {
    Args args = {{"causal", is_causal}, {"scale", in.scale.value_or(0)}};
    if (!in.scale) args.pop_back();
    return {node.Emit("Attention", {in.q, in.k, in.v}, args)};
  }

  const Expression q = Expression(node, in.q).Cast(Stored(in.q.dtype));
  const Expression scaled =
      in.scale ? q * *in.scale : q / AxisSize(node, q, 3).Cast(q.dtype).Apply("Sqrt");
  const Expression product(
      node, node.Emit("BatchMatMul", {scaled, RepeatHeads(node, in.k, q)}, {{"trans_b", 1}}));
  const Expression capped =
      in.softcap != 0 ? (product / in.softcap).Apply("Tanh") * in.softcap : product;
  const Value bias = BiasWithWindow(node, in);
  const Expression biased = bias ? capped + bias : capped;
  Expression weights = biased.Emit("Softmax", {{"axis", -1}});
  if (in.guards_rows && bias)
    weights = Expression(node, bias).Reduce("ReduceMax", {-1}).Equals(-INFINITY).Select(0, weights);
  const Value y = node.Emit("BatchMatMul", {weights, RepeatHeads(node, in.v, q)}, {}, in.q.dtype);
  return {y, {product, capped, biased, weights}};
}

Value EmitRotation(Node& node, const Value& unfolded, const Value& cos, const Value& sin,
                   bool interleaved, int64_t rotated) {
  const Args for_all_heads = {{"dims", Integers{-4, -2}}};
  const Args args = {{"interleaved", interleaved}, {"rotated", rotated}};
  return node.Emit("RotaryEmbedding",
                   {unfolded, node.Emit("ExpandDims", {cos}, for_all_heads),
                    node.Emit("ExpandDims", {sin}, for_all_heads)},
                   args);
}

}  // namespace doppio::onnx
