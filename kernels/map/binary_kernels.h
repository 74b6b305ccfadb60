#pragma once

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/kernels/map/arithmetic.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

// For the four number types. Reports an integer divisor of 0.
template <class T>
struct BinaryKernels {
  static void Run(const internal::Queue& queue, Arithmetic arithmetic, int64_t count,
                  const Indexer& indexer, const T* a, const T* b, T* c);
};

}  // namespace doppio::ops::cuda
