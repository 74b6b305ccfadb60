// The launchers of the CUDA kernels that compute bool, or choose by it.
#pragma once

#include <type_traits>

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

// Two values can stand to each other in four ways, and a test is a table with a bit for each. So
// one kernel for each type serves all tests. A bool is a uint8_t here.
template <class T>
constexpr int Relation(T a, T b) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    return 2 * a + b;
  } else {
    return a < b ? 0 : a == b ? 1 : a > b ? 2 : 3;
  }
}

// For the four number types and uint8_t. C may be A or B.
template <class T>
struct ComparisonKernel {
  static void Run(const Queue& queue, int64_t count, const Indexer& operands, unsigned table,
                  const T* a, const T* b, uint8_t* c);
};

// For the unsigned integers. The flags are operand A of `condition`.
template <class Bits>
struct WhereKernel {
  static void Run(const Queue& queue, int64_t count, const Indexer& condition,
                  const Indexer& operands, const uint8_t* flags, const Bits* a, const Bits* b,
                  Bits* y);
};

}  // namespace doppio::ops::cuda
