// The launchers of attention's CUDA kernels.
//
// A *slab* is as many consecutive rows as the scratch memory has room for. Each takes a few
// launches: a dense product makes its scores, and one block turns each row into probabilities. A
// row with few candidates (see candidates-inl.h) is *sparse*, and that block also multiplies it,
// key by key. More dense products take the other rows, and skip the tiles that have none.
#pragma once

#include <array>
#include <cstdint>

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

// A dense product with too few tiles to fill a GPU is split along its sums, into *parts*.
constexpr int kProductTile = 64;
constexpr int64_t kMostPartialTiles = 256;
constexpr int64_t kFewestTermsInPart = 256;

// It is whole batches, whole key heads of one batch, whole heads of one key head, or part of a
// head. So its rows are a box of [batches, heads, queries], and also [key_heads,
// rows_per_key_head].
struct Slab {
  int64_t first_row;
  int64_t rows;
  std::array<int64_t, 3> box;
  int64_t first_key_head;
  int64_t key_heads;
  int64_t rows_per_key_head;
};

// The working arrays of a row, which lie one after another. A row may have only the first few.
enum RowArray : uint8_t { kScores, kScoreGradients, kProbabilityGradients, kSpare, kRowArrays = 5 };

// The arguments of a launch. What the call does not have is null; params.h explains the sizes.
template <class T>
struct AttentionJob {
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;
  T scale;
  bool causal;
  std::array<int64_t, 4> mask_strides;
  T alpha;
  int64_t alpha_elements;
  int64_t support_capacity;

  const T* q;
  const T* k;
  const T* v;
  const T* additive_mask;
  const uint8_t* boolean_mask;
  const T* alphas;
  T* y;
  int32_t* support;

  // Only for the gradient. dK, dV and dMask must start as zeros.
  const int32_t* saved_support;
  const T* dy;
  T* dq;
  T* dk;
  T* dv;
  T* dmask;
  T* dalpha_of_rows;

  // The sum of the sizes of the supports is added to it.
  unsigned long long* support_size;

  Slab slab;
  // [rows, row_stride]: each row's RowArrays, of `keys` elements each.
  T* arrays;
  int64_t row_stride;
  // [rows]: for how many keys a row takes part in dense products. 0 once it is known to be sparse.
  int32_t* extents;
  // Whether any row of the slab has turned out not to be sparse.
  int32_t* any_dense;
  // [keys, CeilDiv(rows, 32)]: a bit for each sparse row whose support has the key.
  uint32_t* readers;
  T* partial_sums;

  constexpr int64_t VisibleKeys(int64_t row) const {
    return causal && row % queries < keys ? row % queries + 1 : keys;
  }
  constexpr int64_t MaskOffset(int64_t row) const {
    const int64_t head = row / queries;
    return head / heads * mask_strides[0] + head % heads * mask_strides[1] +
           row % queries * mask_strides[2];
  }
  constexpr uint32_t* ReadersOf(int64_t key) const {
    return readers + key * CeilDiv(slab.rows, 32);
  }
};

// T is float or double.
template <class T>
struct AttentionKernels {
  static constexpr int32_t kNotListed = -1;

  static void Forward(const Queue& queue, const AttentionJob<T>& job);
  static void Backward(const Queue& queue, const AttentionJob<T>& job);

  // Adds up `dalpha_of_rows`, after the last slab.
  static void SumAlphaGradient(const Queue& queue, const AttentionJob<T>& job, int64_t rows,
                               T* dalpha);
};

}  // namespace doppio::ops::cuda
