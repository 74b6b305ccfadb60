// Reads the parts of a FusedAttention as the operands of one kernel.
#pragma once

#include "doppio/compiler/fused/part_views.h"
#include "doppio/operators/attention/softmax_attention.h"

namespace doppio::ops {

// The views are batches of matrices, with one for each head of the whole batch. So they may repeat
// their sources.
struct AttentionOperands {
  // The strides of `action` are still to be taken from `values`.
  struct Mask {
    AttentionMask action;
    ViewedValue values;
  };

  // [queries, width], [keys, width] and [keys, value width].
  std::vector<ViewedValue> qkv;
  double scale = 1;
  std::vector<Mask> masks;
  bool causal = false;
  bool nan_to_zero = false;
  double alpha = 1;
  // [queries, 1]. It replaces `alpha`.
  std::optional<ViewedValue> alphas;

  bool is_softmax() const { return alpha == 1 && !alphas; }
};

// `y` is what the last product gives. Nothing, if at these shapes the parts are not attention.
std::optional<AttentionOperands> FindAttentionOperands(const PartValue& y);

}  // namespace doppio::ops
