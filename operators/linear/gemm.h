// The matrix product behind FC, MatMul and BatchMatMul, in float32.
#pragma once

#include "doppio/operators/common/bytes.h"
#include "doppio/operators/common/chain.h"
#include "doppio/operators/reduce/reduction.h"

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
Kernel PrepareGemm(const Gemm& gemm, const CpuDevice& cpu);
Kernel PrepareGemm(const Gemm& gemm, const CudaDevice& gpu);

// The same, for what C is before any product is added: the bias, or zeros.
Kernel PrepareGemmStart(const Gemm& gemm, const auto& device) {
  if (!gemm.bias) return PrepareZeros(gemm.c_elements() * sizeof(float), device);
  const Shape c = gemm.batch_c.Append({gemm.m, gemm.n});
  return Rewired(PrepareRepeat(DType::kFloat32, {gemm.n}, c, device), {Chain::In(2)},
                 {Chain::Out(0)});
}

// A matrix inside a larger one.
template <class T>
struct Submatrix {
  T* first;
  int64_t stride;
};

// c = a * b + beta * c for the sizes and transposes of `gemm`, on the calling thread. False if it
// ran out of memory.
[[nodiscard]] bool MultiplyInto(const Gemm& gemm, Submatrix<const float> a,
                                Submatrix<const float> b, float beta, Submatrix<float> c);

// `terms` writes [parts, elements]. This has the same inputs, and writes the sum of the parts.
Kernel SummingParts(const Kernel& terms, int64_t parts, int64_t elements, const CpuDevice& cpu);

enum class Side : uint8_t { kA, kB };

struct GemmSlots {
  Slot a;
  Slot b;
  Slot dc;
};

// A gradient is another product, with dC as one factor and the other operand as the other.
struct GradientProduct {
  Gemm gemm;
  bool dc_first;
  // Over the batch axes along which the operand was broadcast.
  Reduction sum;
};

GradientProduct ProductFor(const Gemm& gemm, Side side);

// Adds the links that compute the gradient of one operand, in the layout that it is stored in.
// Returns the name of the product's kernel.
std::string AddGemmGradient(Chain& chain, const Gemm& gemm, Side side, const GemmSlots& slots,
                            Slot gradient, const auto& device) {
  const auto [product, dc_first, sum] = ProductFor(gemm, side);
  const Slot other = side == Side::kA ? slots.b : slots.a;
  const bool broadcast = sum.from.elements() != sum.to.elements();
  const Slot target = broadcast ? chain.Temporary(sum.from.elements() * sizeof(float)) : gradient;
  const Kernel kernel = PrepareGemm(product, device);
  chain.Add(kernel, dc_first ? std::vector{slots.dc, other} : std::vector{other, slots.dc},
            {target});
  if (broadcast) chain.Add(PrepareReduction(sum, device), {target}, {gradient});
  return kernel.name;
}

// For one side.
double GemmGradientFlops(const Gemm& gemm, Side side);

}  // namespace doppio::ops
