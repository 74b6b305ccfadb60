// Internal: what the translations of attention share. They spell it out as exporters do, and
// FuseAttention makes one step of that again.
#pragma once

#include "doppio/compiler/onnx/operators/expression.h"

namespace doppio::onnx {

// The size of an axis, as a list of one. A negative axis counts from the end.
Expression AxisSize(Node& node, const Value& x, int64_t axis);
// 0, 1, ... for each position along an axis.
Expression PositionsAlong(Node& node, const Value& x, int64_t axis);
// To the sizes in all of `lists`.
Expression ReshapeTo(Node& node, const Value& x, const Values& lists);

// Throws unless the attribute is there and above 0.
int64_t HeadCount(Node& node, std::string_view attribute);

// These two take [batch, length, heads * width] as well as [batch, heads, length, width], since a
// translation knows no ranks. The first gives [batch, 1, length, heads, width] or [batch, heads,
// length, 1, width], and so moves nothing. The second gives [batch, heads, length, width].
Value UnfoldHeads(Node& node, const Value& x, const Value& heads);
Value SplitHeads(Node& node, const Value& x, int64_t heads);
// Undoes SplitHeads, into the layout of `like`.
Value JoinHeads(Node& node, const Value& y, const Value& like);

// `past` followed by `added`, or only that if `past` is left out.
Value AppendKeys(Node& node, const Value& past, const Value& added);

// Which keys a query sees by their positions. Query i is at `offset` + i.
struct KeyWindow {
  // How many keys it sees before and after its own position. -1 is all.
  int64_t before = -1;
  int64_t after = -1;
  // It broadcasts to [batch, 1, queries, 1], and is 0 if it is left out.
  Value offset;

  bool hides_keys() const { return before >= 0 || after >= 0; }
};

struct AttentionInputs {
  // [batch, heads, length, width]. K and V may have fewer heads.
  Value q;
  Value k;
  Value v;
  std::optional<float> scale;
  float softcap = 0;
  // Added to the scores, unless it is left out.
  Value bias;
  KeyWindow window;
  // A query whose bias is -infinity for every key gives 0, and not NaN.
  bool guards_rows = false;
  // Whether `stages` are needed.
  bool shows_scores = false;
};

struct AttentionResults {
  Value y;
  // The scores after the product, the softcap, the bias and the softmax.
  Values stages;
};

AttentionResults EmitAttention(Node& node, const AttentionInputs& inputs);

// For the result of UnfoldHeads, with angles of [batch, length, pairs] or [length, pairs].
Value EmitRotation(Node& node, const Value& unfolded, const Value& cos, const Value& sin,
                   bool interleaved, int64_t rotated);

}  // namespace doppio::onnx
