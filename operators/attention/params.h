// What the attention kernels of every device are prepared from.
//
// A *score* is scale * dot(query, key) + mask. Each query has a *row* of scores, which softmax or
// entmax turns into probabilities. The keys whose probability is not 0 are the row's *support*.
#pragma once

#include <array>
#include <cstdint>

#include "doppio/runtime/tensor/dtype.h"

namespace doppio::ops {

enum class MaskKind : uint8_t { kNone, kAdditive, kBoolean };

// Q is [batch, heads, queries, width], K is [batch, key_heads, keys, width], and V is [batch,
// key_heads, keys, value_width]. All are dense.
struct AttentionParams {
  // float32 or float64: that of every tensor but a boolean mask and Support.
  DType dtype;
  int64_t batch;
  int64_t heads;
  int64_t key_heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;
  double scale;
  // Query i sees keys 0 to i.
  bool causal;

  MaskKind mask = MaskKind::kNone;
  int64_t mask_elements = 0;
  // For batch, head, query and key, with 0 where the mask is broadcast.
  std::array<int64_t, 4> mask_strides = {};

  double alpha = 1;
  // Those of the input that replaces it: 1 or `heads`, or 0 if there is none.
  int64_t alpha_elements = 0;

  // Support is int32 [batch, heads, queries, 1 + support_capacity]. A row holds a count and then
  // that many keys in rising order. A count of kNotListed leaves the gradient to find them again.
  // The next entry may then hold the bits of a float that speeds that up. Unused entries are 0.
  static constexpr int32_t kNotListed = -1;
  int64_t support_capacity = 0;

  // Only for the gradient.
  bool mask_gradient = false;

  // How many consecutive heads of Q share one head of K and V.
  int64_t group_size() const { return heads / key_heads; }
  int64_t rows() const { return batch * heads * queries; }
  bool is_softmax() const { return alpha == 1 && alpha_elements == 0; }
};

}  // namespace doppio::ops
