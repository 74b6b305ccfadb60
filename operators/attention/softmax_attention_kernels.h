// The launcher of softmax attention for inference; softmax_attention.h says what it computes.
//
// A *group* is the heads that share one K and V, and its *rows* are the queries of all of them. A
// block takes a tile of rows through the keys, kTileKeys at a time, and rescales its sums whenever
// a row's largest score grows (online softmax). So the scores never reach memory.
//
// If that makes too few blocks, as with a decoder's single query, the keys are split into *parts*
// and a second launch merges those.
#pragma once

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

// As StridedMatrices, with a matrix for each head.
struct HeadMatrices {
  static constexpr int kMaxRuns = 6;

  struct Run {
    Divider size;
    int64_t stride = 0;
  };

  constexpr int64_t OffsetOf(int64_t head, int64_t row = 0) const {
    int64_t offset = first + row * row_stride;
    for (int i = 0; head > 0; ++i) {
      const Divider::Result split = runs[i].size.Divide(head);
      offset += split.remainder * runs[i].stride;
      head = split.quotient;
    }
    return offset;
  }

  int64_t first;
  int64_t row_stride;
  int64_t column_stride;
  Run runs[kMaxRuns];  // Innermost first.
};

struct SoftmaxAttentionJob {
  static constexpr int kMaxMasks = 5;
  static constexpr int kTileKeys = 64;
  static constexpr int kSmallTileRows = 16;
  static constexpr int kLargeTileRows = 64;
  // Of Y. A wider one takes several blocks, each of which computes the scores.
  static constexpr int kTileColumns = 128;

  // As AttentionMask.
  struct Mask {
    const void* values;
    bool has_flags;
    bool keeps_if;
    bool adds_fill;
    bool follows_softmax;
    float fill;
  };

  // The largest of a row's scores so far, and the sum of its weights.
  struct RowTotal {
    float top;
    float sum;
  };

  // The operands that have a row for each query.
  enum RowOperand : uint8_t { kQ, kY, kFirstMask, kRowOperands = kFirstMask + kMaxMasks };

  constexpr int64_t rows() const { return group_size * queries; }
  constexpr int64_t row_tiles() const { return CeilDiv(rows(), tile_rows); }
  constexpr int64_t column_tiles() const { return CeilDiv(value_width, kTileColumns); }
  constexpr int64_t parts() const { return CeilDiv(keys, part_keys); }
  constexpr int64_t blocks() const { return groups * parts() * column_tiles() * row_tiles(); }

  int64_t groups;
  int64_t group_size;
  int64_t queries;
  int keys;
  int width;
  int value_width;
  int tile_rows;
  int part_keys;  // Whole tiles.
  float scale;
  // A weight is exp(score - top) times this power of two, which keeps a row's sum at most 1. So
  // the weighted sum of V overflows only where the plain one does.
  float weight_scale;
  // The probabilities of a row that has none: NaN or 0.
  float undefined;
  bool causal;
  // If so, there is one part, and a block computes its scores twice.
  bool masks_probabilities;
  int mask_count;
  Mask masks[kMaxMasks];

  HeadMatrices by_row[kRowOperands];
  HeadMatrices k_matrices;
  HeadMatrices v_matrices;

  const float* q;
  const float* k;
  const float* v;
  float* y;
  // Only with several parts: [parts, groups * rows] and [parts, groups * rows, value_width].
  RowTotal* part_totals;
  float* part_sums;
};

void SoftmaxAttention(const internal::Queue& queue, const SoftmaxAttentionJob& job);

}  // namespace doppio::ops::cuda
