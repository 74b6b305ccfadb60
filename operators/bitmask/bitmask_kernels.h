#pragma once

#include "doppio/operators/cuda/indexer.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

// The kernels count in places: the bits of the bitmask from first to last, with each row's padding.
struct Places {
  static constexpr int64_t kInATile = 8192;

  Places(int64_t rows, int64_t columns)
      : rows(rows), columns(columns), pitch(CeilDiv(columns, 8) * 8) {}

  constexpr int64_t count() const { return columns > 0 ? rows * pitch.divisor() : 0; }
  constexpr int64_t tiles() const { return CeilDiv(count(), kInATile); }

  int64_t rows;
  int64_t columns;
  Divider pitch;
};

// The parts as they were given. Where they disagree, nothing is read out of bounds, and the first
// such row is reported with the arguments of BitmaskLayout::RequireOffset.
template <class T>
struct SparseParts {
  int64_t value_count;
  const T* values;
  const uint8_t* bitmask;
  const int64_t* row_offsets;
};

// For the unsigned integers and a tensor with elements. `starts` has room for tiles() + 1.
template <class T>
struct BitmaskKernels {
  // Writes the bitmask, and the number of values before each tile and then in all.
  static void Mark(const Queue& queue, const Places& places, T significant, const T* x,
                   uint8_t* bitmask, int64_t* starts);
  // Takes both of those.
  static void Gather(const Queue& queue, const Places& places, const T* x, const uint8_t* bitmask,
                     const int64_t* starts, T* values, int64_t* row_offsets);
  static void Expand(const Queue& queue, const Places& places, const SparseParts<T>& parts,
                     int64_t* starts, T* x);
};

// For weights [N, K] of float, Float16 or BFloat16.
template <class T>
struct BitmaskFCKernels {
  static constexpr int kMostInputRows = 8;

  // Y = X * transpose(W) + b, for up to kMostInputRows rows of X. `bias` may be null.
  static void Multiply(const Queue& queue, const Places& w, const SparseParts<T>& parts, int m,
                       const float* x, const float* bias, float* y);
  // Writes `count` rows of W from `first` on. Without a `panel` it only checks them.
  static void ExpandRows(const Queue& queue, const Places& w, const SparseParts<T>& parts,
                         int64_t first, int64_t count, float* panel);
};

}  // namespace doppio::ops::cuda
