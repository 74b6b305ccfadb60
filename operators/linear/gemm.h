// The matrix product behind FC, MatMul and BatchMatMul, in float32.
#pragma once

#include "doppio/operators/common/chain.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

// C = A * B (+ bias), with A [m, k], B [k, n] and a bias of [n]. A transposed operand is stored
// with its two axes swapped.
struct Gemm {
  int64_t m;
  int64_t k;
  int64_t n;
  bool transpose_a = false;
  bool transpose_b = false;
  bool bias = false;
  // Leading axes. Those of A and B broadcast to those of C.
  Shape batch_a;
  Shape batch_b;
  Shape batch_c;

  int64_t c_elements() const { return batch_c.Append({m, n}).elements(); }
  double Flops() const {
    return (2 * static_cast<double>(k) + (bias ? 1 : 0)) * static_cast<double>(c_elements());
  }
};

// (A, B, bias) -> (C)
Kernel PrepareGemm(const Gemm& gemm);

// A matrix inside a larger one.
template <class T>
struct Submatrix {
  T* first;
  int64_t stride;
};

// c = a * b + beta * c for the sizes and transposes of `gemm`, at once. Inside a ParallelFor it
// stays on the calling thread. False if it ran out of memory.
[[nodiscard]] bool MultiplyInto(const Gemm& gemm, Submatrix<const float> a,
                                Submatrix<const float> b, float beta, Submatrix<float> c);

enum class Side : uint8_t { kA, kB };

struct GemmSlots {
  Slot a;
  Slot b;
  Slot dc;
};

// Adds the links that compute the gradient of one operand, in the layout that it is stored in.
// Returns the name of the product's kernel.
std::string AddGemmGradient(Chain& chain, const Gemm& gemm, Side side, const GemmSlots& slots,
                            Slot gradient);

// For one side.
double GemmGradientFlops(const Gemm& gemm, Side side);

}  // namespace doppio::ops
