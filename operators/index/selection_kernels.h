// The launcher of the CUDA kernels that find the best k elements of each row.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/kernels/layout/row_layout.h"
#include "doppio/operators/index/ranking.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

struct Selection {
  RowLayout rows;
  int64_t k;
  bool largest;
  bool nan_first;
  bool last_first;  // A tie goes to the later position.
};

// One launch. It cuts each row into *segments*, and keeps the best of each as a sorted *run*.
struct SelectionPass {
  // The entries that a block holds: several short segments, or one long one.
  static constexpr int kTile = 1024;

  constexpr SelectionPass(int64_t length, int64_t k)
      : length(length),
        segment(PowerOfTwo(length)),
        run(PowerOfTwo(std::min(k, length))),
        segments(CeilDiv(length, segment)) {}

  constexpr int64_t kept() const { return segments * run; }

  static constexpr int PowerOfTwo(int64_t count) {
    return count < kTile ? static_cast<int>(std::bit_ceil(static_cast<unsigned>(count))) : kTile;
  }

  int64_t length;
  int segment;
  int run;
  int64_t segments;
};

// Holds what the first pass keeps, and as much again if more passes follow.
constexpr size_t ScratchBytes(const Selection& selection) {
  const SelectionPass first(selection.rows.length, selection.k);
  return (first.segments > 1 ? 2 : 1) * selection.rows.rows() * first.kept() * sizeof(Ranked);
}

// For the four number types. The outputs are TopK's, and only `positions` may not be null.
template <class T>
struct SelectionKernels {
  static void Run(const Queue& queue, const Selection& selection, const T* x, Ranked* scratch,
                  T* values, int64_t* positions, int64_t* flat_positions);
};

}  // namespace doppio::ops::cuda
