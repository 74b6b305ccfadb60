// The operators of attention in the domain com.microsoft, which ONNX Runtime's tools write.
#include "doppio/compiler/onnx/operators/heads.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

void RefuseInputsFrom(Node& node, size_t first) {
  for (size_t i = first; i < node.inputs().size(); ++i)
    Require(!node.inputs()[i], "input {} is not supported", i);
}

void RefuseFlag(Node& node, std::string_view name) {
  Require(!node.Flag(name), "{} is not supported", name);
}

// Here a scale of 0 stands for the default.
std::optional<float> ScaleOrDefault(Node& node) {
  const auto scale = node.Attribute<float>("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Values SplitInThree(Node& node, const Values& inputs, int64_t axis = -1) {
  return node.EmitMany("Split", inputs, {{"axis", axis}}, std::vector(3, inputs[0].dtype));
}

// For flags of [batch, keys] or [batch, queries, keys], and for lengths of [batch].
Expression SeesKeys(Node& node, const Value& mask, const Value& k) {
  const Expression sizes(node, node.Emit("Shape", {mask}, {{"start", 1}}, DType::kInt64));
  const Value matrix =
      node.Emit("StridedSlice", {node.Emit("Concat", {node.List({1, 1}), sizes}, {{"axis", 0}})},
                {{"starts", Integers{-2}}, {"ends", Integers{Shape::kMaxRank}}});
  const Expression has_lengths = sizes.Count().Equals(0).Cast(DType::kInt64);
  return ReshapeTo(node, mask, {AxisSize(node, k, 0), node.List({1}), matrix}).Cast(DType::kInt64) >
         PositionsAlong(node, k, 2) * has_lengths;
}

// What Attention and MultiHeadAttention share. Returns Y, and all keys and all values.
Values EmitMultiHead(Node& node, const Values& qkv, const Values& past, const Value& mask,
                     const Value& bias) {
  const int64_t heads = HeadCount(node, "num_heads");
  AttentionInputs in = {.q = SplitHeads(node, qkv[0], heads),
                        .k = AppendKeys(node, past[0], SplitHeads(node, qkv[1], heads)),
                        .v = AppendKeys(node, past[1], SplitHeads(node, qkv[2], heads)),
                        .scale = ScaleOrDefault(node),
                        .bias = bias};
  const auto hidden = node.Attribute<float>("mask_filter_value", -10000);
  if (mask) {
    const Expression padding =
        SeesKeys(node, mask, in.k).Select(node.Scalar(0, in.q.dtype), hidden);
    in.bias = bias ? padding + bias : padding;
  }
  if (node.Flag("unidirectional")) {
    // The last query sees every key, even if there are more new keys than queries.
    const Expression is_last = PositionsAlong(node, in.q, 2).Equals(AxisSize(node, in.q, 2) - 1);
    const Expression offset =
        ReshapeTo(node, is_last.Select(AxisSize(node, in.k, 2), 0), {node.List({-1, 1})});
    in.window = {.after = 0, .offset = past[0] ? offset + AxisSize(node, past[0], 2) : offset};
  }
  return {JoinHeads(node, EmitAttention(node, in).y, qkv[0]), in.k, in.v};
}

Values MicrosoftAttention(Node& node) {
  RefuseInputsFrom(node, 6);
  RefuseFlag(node, "do_rotary");
  RefuseFlag(node, "past_present_share_buffer");
  node.IgnoreAttribute("rotary_embedding_dim");
  Values whole = {node.Emit("BatchMatMul", {node.input(0), node.input(1)}, {{"broadcast", 1}})};
  if (node.optional_input(2)) whole[0] = node.Emit("Add", {whole[0], node.input(2)});
  if (const auto sizes = node.FindAttribute<Integers>("qkv_hidden_sizes"))
    whole.push_back(node.List(*sizes));
  const Args stacked = {{"axis", 0}, {"add_axis", 1}};
  const Value both = node.optional_input(4);
  const Values past =
      both ? node.EmitMany("Split", {both}, stacked, {both.dtype, both.dtype}) : Values(2);
  const Values results = EmitMultiHead(node, SplitInThree(node, whole), past,
                                       node.optional_input(3), node.optional_input(5));
  if (!node.has_output(1)) return {results[0]};
  return {results[0], node.Emit("Concat", {results[1], results[2]}, stacked)};
}

Values MultiHeadAttention(Node& node) {
  RefuseInputsFrom(node, 8);
  Require(node.optional_input(1) && node.optional_input(2), "packed Q, K or V are not supported");
  Require(!node.has_output(3), "the output qk is not supported");
  Values qkv = {node.input(0), node.input(1), node.input(2)};
  const Values past = {node.optional_input(6), node.optional_input(7)};
  Require(!past[0] == !past[1], "it must have both past_key and past_value, or neither");
  if (const Value bias = node.optional_input(3)) {
    Values sizes;
    for (const Value& x : qkv) sizes.push_back(AxisSize(node, x, -1));
    const Values biases = SplitInThree(node, {bias, node.Emit("Concat", sizes, {{"axis", 0}})});
    for (size_t i = 0; i < qkv.size(); ++i) qkv[i] = node.Emit("Add", {qkv[i], biases[i]});
  }
  return EmitMultiHead(node, qkv, past, node.optional_input(4), node.optional_input(5));
}

// `cache` is the index of the input with the cosines, which the sines follow.
Value RotateAtPositions(Node& node, const Value& x, const Value& heads, const Value& positions,
                        size_t cache, bool interleaved, int64_t rotated = 0) {
  const auto angles = [&](size_t input) {
    return node.Emit("Gather", {node.input(input), positions});
  };
  const Value y = EmitRotation(node, UnfoldHeads(node, x, heads), angles(cache), angles(cache + 1),
                               interleaved, rotated);
  return ReshapeTo(node, y, {node.Emit("Shape", {x}, {}, DType::kInt64)});
}

Values MicrosoftRotaryEmbedding(Node& node) {
  RefuseFlag(node, "is_packed_batching");
  Require(node.Attribute<float>("scale", 1) == 1, "a scale is not supported");
  const Value x = node.input(0);
  // A single position is that of the first token.
  const Expression given = Expression::Input(node, 1);
  const Value positions =
      given + PositionsAlong(node, x, -2) * given.Count().Equals(1).Cast(DType::kInt64);
  // Without num_heads, whole heads are rotated.
  const auto rotated = node.Attribute<int64_t>("rotary_embedding_dim", 0);
  const Value heads =
      rotated != 0 || node.Attribute<int64_t>("num_heads", 0) != 0
          ? node.List({HeadCount(node, "num_heads")})
          : Expression(node, x).Count() / (AxisSize(node, x, 0) * AxisSize(node, x, -2) *
                                           AxisSize(node, node.input(2), 1) * 2);
  return {RotateAtPositions(node, x, heads, positions, 2, node.Flag("interleaved"), rotated)};
}

// `past` may have room for the new keys, and each example has its own number of old ones.
Value WriteToCache(Node& node, const Value& past, const Value& added, const Value& starts,
                   const Expression& total) {
  if (!past) return added;
  const Value missing = (total - AxisSize(node, past, 2)).AtLeast(0);
  const Value room = node.Emit("Pad",
                               {past, node.Scalar(0, past.dtype),
                                node.Emit("Concat", {node.List({0}), missing}, {{"axis", 0}})},
                               {{"axes", Integers{2}}});
  return node.Emit("TensorScatter", {room, added, starts}, {{"axis", 2}});
}

Values GroupQueryAttention(Node& node) {
  RefuseInputsFrom(node, 11);
  Require(!node.optional_input(9), "position_ids are not supported");
  for (const char* flag : {"qk_output", "sliding_window_cache", "kv_cache_bit_width"})
    RefuseFlag(node, flag);
  Require(node.Attribute<int64_t>("smooth_softmax", 0) != 1, "smooth_softmax is not supported");
  Require(node.Flag("causal", true), "it must be causal");
  const int64_t heads = HeadCount(node, "num_heads");
  const int64_t key_heads = HeadCount(node, "kv_num_heads");
  const auto window = node.Attribute<int64_t>("local_window_size", -1);
  Require(window == -1 || window > 0, "local_window_size is {}, but must be -1 or above 0", window);

  Values qkv = {node.input(0), node.optional_input(1), node.optional_input(2)};
  Require(!qkv[1] == !qkv[2], "it must have both key and value, or neither");
  if (!qkv[1]) {
    const Expression counts(node, node.List({heads, key_heads, key_heads}));
    const Expression all = Expression(node, node.List({key_heads})) * 2 + node.List({heads});
    qkv = SplitInThree(node, {qkv[0], counts * (AxisSize(node, qkv[0], -1) / all)});
  }
  // A prompt starts at 0, however much of it is padding.
  const Expression added = AxisSize(node, qkv[0], 1);
  const Expression total = ReshapeTo(node, node.input(6), {node.List({1})}).Cast(DType::kInt64);
  const Expression lengths =
      ReshapeTo(node, node.input(5), {node.List({-1})}).Cast(DType::kInt64) + 1;
  const Expression starts = added.Equals(total).Select(0, lengths - added);
  const bool interleaved = node.Flag("rotary_interleaved");
  if (node.Flag("do_rotary")) {
    const Value positions =
        ReshapeTo(node, starts, {node.List({-1, 1})}) + PositionsAlong(node, qkv[0], 1);
    qkv[0] = RotateAtPositions(node, qkv[0], node.List({heads}), positions, 7, interleaved);
    qkv[1] = RotateAtPositions(node, qkv[1], node.List({key_heads}), positions, 7, interleaved);
  }

  Values outputs(3);
  Values seen(3);
  for (const size_t i : {1, 2}) {
    outputs[i] = WriteToCache(node, node.optional_input(2 + i), SplitHeads(node, qkv[i], key_heads),
                              starts, total);
    seen[i] =
        node.Emit("StridedSlice", {outputs[i], node.List({0}), total}, {{"axes", Integers{2}}});
  }
  const AttentionInputs in = {.q = SplitHeads(node, qkv[0], heads),
                              .k = seen[1],
                              .v = seen[2],
                              .scale = ScaleOrDefault(node),
                              .softcap = node.Attribute<float>("softcap", 0),
                              .bias = node.optional_input(10),
                              .window = {window > 0 ? window - 1 : -1, 0,
                                         ReshapeTo(node, starts, {node.List({-1, 1, 1, 1})})}};
  outputs[0] = JoinHeads(node, EmitAttention(node, in).y, qkv[0]);
  return outputs;
}

}  // namespace

Translations MicrosoftAttentionTranslations() {
  return {{"com.microsoft::Attention", MicrosoftAttention},
          {"com.microsoft::GroupQueryAttention", GroupQueryAttention},
          {"com.microsoft::MultiHeadAttention", MultiHeadAttention},
          {"com.microsoft::RotaryEmbedding", MicrosoftRotaryEmbedding}};
}

}  // namespace doppio::onnx
