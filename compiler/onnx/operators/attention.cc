// ONNX's Attention and RotaryEmbedding.
#include <cmath>

#include "doppio/compiler/onnx/operators/heads.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

// The input attn_mask as floats. From opset 24 on, it hides the keys that it is too short for.
Value AttentionMaskAsBias(Node& node, const Value& k) {
  if (!node.optional_input(3)) return {};
  Expression mask = Expression::Input(node, 3);
  mask = mask.dtype == DType::kBool ? mask.Select(node.Scalar(0, k.dtype), -INFINITY)
                                    : mask.Cast(Stored(k.dtype));
  if (node.opset() < 24) return mask;
  const Value missing = (AxisSize(node, k, 2) - AxisSize(node, mask, -1)).AtLeast(0);
  const Value pads = node.Emit("Concat", {node.List({0}), missing}, {{"axis", 0}});
  return node.Emit("Pad", {mask, mask.Number(-INFINITY), pads}, {{"axes", Integers{-1}}});
}

KeyWindow WindowOfAttention(Node& node) {
  KeyWindow window = {node.Attribute<int64_t>("left_window_size", -1),
                      node.Attribute<int64_t>("right_window_size", -1)};
  Require(window.before >= -1 && window.after >= -1, "the size of a window must be at least -1");
  if (node.Flag("is_causal")) window.after = 0;
  return window;
}

Values Attention(Node& node) {
  const auto with_heads = [&](size_t input, std::string_view attribute) {
    const Value x = node.input(input);
    return node.FindAttribute<int64_t>(attribute) ? SplitHeads(node, x, HeadCount(node, attribute))
                                                  : x;
  };
  const Value past_key = node.optional_input(4);
  const Value past_value = node.optional_input(5);
  const Value lengths = node.optional_input(6);
  Require(!past_key == !past_value, "it must have both past_key and past_value, or neither");
  Require(!past_key || !lengths, "it cannot have both past_key and nonpad_kv_seqlen");
  const auto stage = node.Attribute<int64_t>("qk_matmul_output_mode", 0);
  Require(stage >= 0 && stage <= 3, "qk_matmul_output_mode is {}, but must be 0 to 3", stage);
  const DType dtype = node.input(0).dtype;
  if (const auto precision = node.FindAttribute<int64_t>("softmax_precision")) {
    Require(ElementType(*precision) != DType::kFloat64 || dtype == DType::kFloat64,
            "the softmax cannot be in float64 while the products are not");
  }

  AttentionInputs in = {.q = with_heads(0, "q_num_heads"),
                        .k = AppendKeys(node, past_key, with_heads(1, "kv_num_heads")),
                        .v = AppendKeys(node, past_value, with_heads(2, "kv_num_heads")),
                        .scale = node.FindAttribute<float>("scale"),
                        .softcap = node.Attribute<float>("softcap", 0),
                        .window = WindowOfAttention(node),
                        .shows_scores = node.has_output(3)};
  Require(in.softcap >= 0, "softcap is {}, but must not be negative", in.softcap);
  in.bias = AttentionMaskAsBias(node, in.k);
  if (past_key) in.window.offset = AxisSize(node, past_key, 2);
  if (lengths) {
    const Expression valid = ReshapeTo(node, lengths, {node.List({-1, 1, 1, 1})});
    in.window.offset = valid - AxisSize(node, in.q, 2);
    in.bias = (PositionsAlong(node, in.k, 2) < valid)
                  .Select(in.bias ? in.bias : node.Scalar(0, dtype), -INFINITY);
  }
  in.guards_rows = in.bias || in.window.before >= 0;

  const auto [y, stages] = EmitAttention(node, in);
  const bool was_split = in.q.name != node.input(0).name;
  Values outputs = {was_split ? JoinHeads(node, y, node.input(0)) : y, in.k, in.v};
  if (in.shows_scores) outputs.push_back({stages[stage].name, dtype});
  return outputs;
}

Values RotaryEmbedding(Node& node) {
  const Value x = node.input(0);
  const auto angles = [&](size_t input) {
    const Value positions = node.optional_input(3);
    return positions ? node.Emit("Gather", {node.input(input), positions}) : node.input(input);
  };
  // Without num_heads X must have four axes, and only then does it have the last of these.
  const Value unfolded =
      node.Attribute<int64_t>("num_heads", 0) != 0
          ? UnfoldHeads(node, x, node.List({HeadCount(node, "num_heads")}))
          : ReshapeTo(node, x,
                      {AxisSize(node, x, 0), AxisSize(node, x, 1), AxisSize(node, x, 2),
                       node.List({1}), AxisSize(node, x, 3)});
  const Value y = EmitRotation(node, unfolded, angles(1), angles(2), node.Flag("interleaved"),
                               node.Attribute<int64_t>("rotary_embedding_dim", 0));
  return {
      node.Emit("Reshape", {y, node.Emit("Shape", {x}, {}, DType::kInt64)}, {{"allowzero", 1}})};
}

}  // namespace

Translations AttentionTranslations() {
  return {{"Attention", Attention}, {"RotaryEmbedding", RotaryEmbedding}};
}

}  // namespace doppio::onnx
