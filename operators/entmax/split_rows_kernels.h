// The launchers for rows that are split into parts (see row_parts.h). The whole GPU packs each
// row's *candidates* (see long_rows-inl.h) into a much shorter row, RowKernels solves that, and the
// whole GPU puts the results in their places.
#pragma once

#include "doppio/kernels/softmax/row_parts.h"
#include "doppio/operators/entmax/entmax_kernels.h"

namespace doppio::ops::cuda {

// T is float or double. The arrays are scratch memory.
template <class T>
struct SplitRows {
  static constexpr int kThreadsPerPart = 256;

  // Writes `maxima`.
  void FindMaxima(const Queue& queue, const RowJob& job) const;
  // Writes `values`, `lengths` and, if the job has one, `other`. Logits need `mapped_maxima`.
  void PackCandidates(const Queue& queue, const RowJob& job) const;
  // Reads the results from `other`.
  void UnpackResults(const Queue& queue, const RowJob& job) const;

  RowParts parts;
  // In each part, a power of two from 8 to kThreadsPerPart. Only logits have any.
  int groups;
  // Of a packed row. It starts with one element of padding, whose result is that of all the entries
  // that are no candidates.
  int64_t capacity;

  T* maxima;         // [rows, parts, groups]
  T* mapped_maxima;  // What the row function makes of them.
  T* cutoffs;        // [rows]
  int32_t* counts;   // [rows, parts]: of candidates.
  int32_t* starts;   // [rows, parts, threads]: where a thread's candidates start among its part's.
  int64_t* lengths;  // [rows]: of the packed rows.
  T* values;         // [rows, capacity]
  T* other;          // [rows, capacity]
};

}  // namespace doppio::ops::cuda
