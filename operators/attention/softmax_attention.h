// Attention with softmax for inference on the CPU, in float32. It reads and writes through strides,
// so splitting the heads, repeating K and V for them and joining them again cost nothing.
#pragma once

#include "doppio/kernels/layout/strided_view.h"
#include "doppio/runtime/kernel/kernel.h"

namespace doppio::ops {

// Changes a matrix of [queries, keys] in each head. Its column stride is 0 or 1.
struct AttentionMask {
  // The first has floats. The others have booleans, and put `fill` where they do not keep a value.
  enum class Kind : uint8_t { kAdd, kKeepIfTrue, kKeepIfFalse };

  Kind kind;
  StridedMatrices values;
  float fill = 0;
  // Whether `fill` is added to such a value instead.
  bool adds_fill = false;
  // Whether it changes the probabilities and not the scores.
  bool follows_softmax = false;
};

// No size is 0. Q, K, V and Y have a column stride of 1, but K may have a row stride of 1 instead.
struct SoftmaxAttention {
  // Of the whole batch. Every operand has a matrix for each.
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;
  float scale;
  StridedMatrices q;
  StridedMatrices k;
  StridedMatrices v;
  StridedMatrices y;
  // They apply in order.
  std::vector<AttentionMask> masks;
  // Query i sees keys 0 to i.
  bool causal = false;
  // A row of probabilities that would be NaN is 0 instead.
  bool nan_to_zero = false;

  bool k_is_transposed() const { return k.column_stride != 1; }
};

// (Q, K, V, masks...) -> (Y)
Kernel PrepareSoftmaxAttention(const SoftmaxAttention& attention, const CpuDevice& cpu);

}  // namespace doppio::ops
