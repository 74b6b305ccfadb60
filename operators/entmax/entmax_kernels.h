// The launchers of the entmax family's CUDA kernels.
#pragma once

#include <cstddef>

#include "doppio/kernels/cuda/any_float.h"
#include "doppio/kernels/cuda/indexer.h"
#include "doppio/kernels/entmax/row_function.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

// A label that is out of range is reported as a fault at its row.
struct Labels {
  const void* data;
  bool wide;  // int64 if set, otherwise int32.
  int64_t ignore_index;
  int64_t classes;
  AnyFloatInput logits;  // [rows, classes], for a forward function.
};

// The arguments of a launch. Unused arrays are null. `results` may alias `values` or `other`.
struct RowJob {
  RowLayout layout;
  int64_t max_steps;
  // Alpha or the budget. If there are `parameters`, a row's is at the indexer's offset b instead. A
  // negative budget is reported as a fault, with the bits of a double.
  double parameter;
  AnyFloatInput parameters;
  Indexer parameter_indexer;

  AnyFloatInput values;
  AnyFloatInput other;
  AnyFloatOutput results;
  // With labels, a forward function also writes each row's loss to `row_results`.
  Labels labels;
  AnyFloatInput dloss;
  AnyFloatOutput row_results;
  // Only for long rows. With `lengths`, a row has only that many of the layout's elements.
  std::byte* scratch;
  const int64_t* lengths;
};

// T is float or double.
template <class T>
struct RowKernels {
  // The scratch memory for each of the `long_row_blocks`.
  static size_t SpillBytes(int64_t length);

  // For every function except kLoss, which runs as part of the forward kernel.
  static void Run(const Queue& queue, RowFunction function, const RowJob& job,
                  int64_t long_row_blocks);

  // results = dloss * (values - onehot(labels))
  static void LossGradient(const Queue& queue, const RowJob& job);
};

}  // namespace doppio::ops::cuda
