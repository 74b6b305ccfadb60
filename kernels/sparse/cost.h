// Estimates of what each way to multiply by pruned weights costs, for choosing among them.
#pragma once

#include "doppio/kernels/sparse/matrix.h"

namespace doppio::ops {

// For X [m, w.columns] times the transpose of W. Costs are cycles, summed over the threads.
class ProductCosts {
 public:
  // No size but w.weights may be 0. `model_bytes` are all the weights that compete for the caches.
  ProductCosts(int64_t m, const SparseSize& w, int threads, double model_bytes = 0);

  // The sparse product, and packing a bitmask matrix for it.
  double Sparse() const;
  double SparsePacking() const;

  // A GEMM on all the weights, zeros too. Unless they are `packed`, it packs them at every run.
  double Dense(bool packed) const;

  // The same arithmetic, on a bitmask matrix of `bytes` that is expanded at every run. That happens
  // either `in_registers`, or into the cache for a GEMM.
  double Expanding(size_t bytes, bool in_registers) const;

 private:
  double Reading(double bytes) const;

  int64_t m_;
  SparseSize w_;
  int threads_;
  double model_bytes_;
  int64_t lanes_;
  // As doubles: the rows of X, the weights that are not pruned, and all of them.
  double rows_;
  double weights_;
  double elements_;
};

}  // namespace doppio::ops
