#pragma once

#include "doppio/kernels/reduce/fold_grid.h"
#include "doppio/operators/elementwise/gradient_operands.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

template <class T>
struct Terms {
  static constexpr int kMost = 64;
  int count;
  const T* arrays[kMost];
};

// For the four number types.
template <class T>
struct ArithmeticKernels {
  static void Sum(const Queue& queue, int64_t count, const Terms<T>& terms, T* y);
  static void MulGradients(const Queue& queue, int64_t count, const GradientOperands<T>& p);
};

// For floats. Where there is a grid, it sums to the shape of the operand that is broadcast.
template <class T>
struct FusedGradientKernels {
  static void Div(const Queue& queue, int64_t count, const GradientOperands<T>& p);
  static void MulByBroadcast(const Queue& queue, const FoldGrid& grid, const GradientOperands<T>& p,
                             std::byte* scratch);
  static void DivByBroadcast(const Queue& queue, const FoldGrid& grid, const GradientOperands<T>& p,
                             std::byte* scratch);
  static void DivOfBroadcast(const Queue& queue, const FoldGrid& grid, const GradientOperands<T>& p,
                             std::byte* scratch);
};

}  // namespace doppio::ops::cuda
