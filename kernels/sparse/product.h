// The product of dense activations and pruned weights, whose work shrinks with the zeros.
#pragma once

#include "doppio/kernels/gemm/config.h"
#include "doppio/kernels/sparse/matrix.h"
#include "doppio/runtime/kernel/kernel.h"

namespace doppio::ops {

// Y = clamp(X * transpose(W) * scale + shift + residual), with X [m, w.columns] and Y [m, w.rows].
// An infinity or NaN in X spreads as in the dense product, through the pruned weights too.
struct SparseProduct {
  int64_t m;
  SparseSize w;
  Clamp clamp;
};

// (X, packed W, scale, shift, residual) -> (Y). The last three may be null, as in an Epilogue. No
// size but w.weights may be 0.
Kernel PrepareSparseProduct(const SparseProduct& product, const CpuDevice& cpu);

// How many floats the kernel's vectors hold. It multiplies two vectors of X's rows at a time.
int64_t SparseProductLanes();

}  // namespace doppio::ops
