// Rotary position embeddings, which turn pairs of a query's or a key's elements by an angle.
#pragma once

#include "doppio/kernels/layout/strided_view.h"
#include "doppio/operators/attention/rotary_loops.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct RotaryEmbedding : Composed {
  static constexpr std::string_view kName = "RotaryEmbedding";
  static constexpr std::string_view kDoc =
      "Turns each pair (a, b) along X's last axis into (a cos - b sin, b cos + a sin).";
  bool interleaved = false;
  int64_t rotated = 0;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
};

// The loop body for views of X, cos and sin. The last two broadcast to X but for their last axis.
// Nothing, unless each axis has one stride, which for the last is 1.
std::optional<formula::RotateRow> RotationOf(const std::array<StridedView, 3>& operands,
                                             bool interleaved, bool angle_per_element = false);

}  // namespace doppio::ops
