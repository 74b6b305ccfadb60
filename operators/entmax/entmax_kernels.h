#pragma once

#include <cstddef>

#include "doppio/operators/cuda/indexer.h"
#include "doppio/operators/cuda/stored.h"
#include "doppio/operators/entmax/row_function.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

// One that is out of range is reported at its row.
struct Labels {
  const void* data;
  bool wide;  // int64 and not int32.
  int64_t ignore_index;
};

// What a function does not use is null. `results` may be `values` or `other`.
struct RowJob {
  RowLayout layout;
  int64_t max_steps;
  // Alpha or the budget: this, unless there are `parameters`, where the indexer's b finds a row's.
  // The bits of a negative budget, as a double, are reported.
  double parameter;
  StoredInput parameters;
  Indexer parameter_indexer;

  StoredInput values;
  StoredInput other;
  StoredOutput results;
  // With labels, a mapping goes on to put each row's loss into `row_results`.
  Labels labels;
  StoredInput dloss;
  StoredOutput row_results;

  // For rows that are not short.
  int64_t long_row_blocks;
  std::byte* scratch;
};

// From and to an array that is computed in float.
void ToFloat64(const Queue& queue, int64_t count, StoredInput from, double* to);
void FromFloat64(const Queue& queue, int64_t count, const double* from, StoredOutput to);

// Both for float and double.
template <class T>
struct ForwardKernels {
  // The scratch memory that each of RowJob::long_row_blocks needs, in either direction.
  static size_t SpillBytes(int64_t length);

  // For a function that TakesLogits.
  static void Run(const Queue& queue, RowFunction function, const RowJob& job);
};

template <class T>
struct BackwardKernels {
  // For the others, but kLoss.
  static void Run(const Queue& queue, RowFunction function, const RowJob& job);

  // results = dloss * (values - onehot(labels))
  static void LossGradient(const Queue& queue, const RowJob& job);

  static void Convert(const Queue& queue, int64_t count, StoredInput from, StoredOutput to);
};

}  // namespace doppio::ops::cuda
