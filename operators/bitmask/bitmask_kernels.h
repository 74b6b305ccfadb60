// The launchers of the bitmask operators' CUDA kernels.
#pragma once

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

// The bitmask as one sequence of bits, with `pitch` bits for each row. A block handles one tile.
struct MaskShape {
  static constexpr int64_t kTileBits = 8192;

  MaskShape(int64_t rows, int64_t columns)
      : rows(rows), columns(columns), pitch(CeilDiv(columns, 8) * 8) {}

  constexpr int64_t count() const { return columns > 0 ? rows * pitch.divisor() : 0; }
  constexpr int64_t tiles() const { return CeilDiv(count(), kTileBits); }

  int64_t rows;
  int64_t columns;
  Divider pitch;
};

// The input tensors, not yet validated. If they are inconsistent, nothing is read out of bounds,
// and the first bad row is reported as a fault with the arguments of BitmaskLayout::RequireOffset.
template <class T>
struct SparseParts {
  int64_t value_count;
  const T* values;
  const uint8_t* bitmask;
  const int64_t* row_offsets;
};

// T is an unsigned integer. The tensor must not be empty, and `starts` has room for tiles() + 1.
template <class T>
struct BitmaskKernels {
  // Writes the bitmask, and to `starts` the number of values before each tile, then the total.
  static void BuildMask(const Queue& queue, const MaskShape& mask, T significant, const T* x,
                        uint8_t* bitmask, int64_t* starts);
  // Writes the values and row offsets, given that bitmask and `starts`.
  static void Gather(const Queue& queue, const MaskShape& mask, const T* x, const uint8_t* bitmask,
                     const int64_t* starts, T* values, int64_t* row_offsets);
  static void Expand(const Queue& queue, const MaskShape& mask, const SparseParts<T>& parts,
                     int64_t* starts, T* x);
};

// For weights [N, K] of float, Float16 or BFloat16.
template <class T>
struct BitmaskFCKernels {
  static constexpr int kMaxInputRows = 8;

  // Y = X * transpose(W) + b, for up to kMaxInputRows rows of X. `bias` may be null.
  static void Multiply(const Queue& queue, const MaskShape& w, const SparseParts<T>& parts, int m,
                       const float* x, const float* bias, float* y);
  // Writes `count` rows of W from `first` on. Without a `panel` it only checks them.
  static void ExpandRows(const Queue& queue, const MaskShape& w, const SparseParts<T>& parts,
                         int64_t first, int64_t count, float* panel);
};

}  // namespace doppio::ops::cuda
