// GEMM: a batch of matrix products, as a kernel for any device.
//
// GemmParams describes the products, and PrepareGemm chooses between our micro-kernels and a
// library's by their sizes. Kernels that build their operands as they go, such as convolution,
// call the micro-kernels of config.h directly.
#pragma once

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/gemm/config.h"
#include "doppio/kernels/layout/walk.h"
#include "doppio/kernels/reduce/reduction.h"

namespace doppio::ops {

// Where A or B lies in its buffer. Strides and offsets count elements.
struct GemmOperand {
  // From row to row, or from column to column if it is stored transposed.
  int64_t stride;
  bool transposed = false;
  int64_t offset = 0;
  DType dtype = DType::kFloat32;

  MatrixView In(const void* buffer) const {
    return {ElementPointer(buffer, static_cast<int64_t>(SizeOf(dtype))) + offset,
            transposed ? 1 : stride, transposed ? stride : 1, transposed};
  }
};

// C = clamp(A * B * scale + bias + residual), with A [m, k] and B [k, n]. C and the residual are
// dense float32 [batch..., m, n], and may be the same memory. The scale and the bias are [n].
struct GemmParams {
  int64_t m;
  int64_t k;
  int64_t n;
  GemmOperand a;
  GemmOperand b;
  // Outermost first. An operand has a stride of 0 where it is broadcast.
  std::vector<WalkAxis> batch;
  // Whether GemmConfig::pack_b has packed each B. Its stride is then unused.
  bool packed_b = false;
  // Which terms the epilogue has. A scale needs a bias.
  bool scale = false;
  bool bias = false;
  bool residual = false;
  Clamp clamp;

  // One product of dense float32 matrices.
  static GemmParams Dense(int64_t m, int64_t k, int64_t n, bool transpose_a = false,
                          bool transpose_b = false) {
    return {m, k, n, {transpose_a ? m : k, transpose_a}, {transpose_b ? k : n, transpose_b}};
  }

  Shape BatchShape() const {
    Shape shape;
    for (const WalkAxis& axis : batch) shape = shape.Append({axis.size});
    return shape;
  }
  Shape ResultShape() const { return BatchShape().Append({m, n}); }
  bool only_adds_bias() const { return !scale && !residual && !clamp; }
  double Flops() const {
    return static_cast<double>(2 * k + (bias ? 1 : 0)) *
           static_cast<double>(ResultShape().elements());
  }
};

// (A, B, then those of scale, bias and residual that it has) -> (C). Throws for element types
// that have no kernel. A GPU takes no packed B.
Kernel PrepareGemm(const GemmParams& gemm, const CpuDevice& cpu);
Kernel PrepareGemm(const GemmParams& gemm, const CudaDevice& gpu);
// The same with the given micro-kernels, which must be for the operands' types.
Kernel PrepareGemm(const GemmParams& gemm, const GemmConfig& config, const CpuDevice& cpu);

// (unused, unused, bias) -> (result). The result of a product with no terms: the bias, or zeros.
Kernel PrepareBiasFill(bool has_bias, const Shape& bias, const Shape& result, const auto& device) {
  if (!has_bias) return PrepareZeros(result.elements() * sizeof(float), device);
  return Rewired(PrepareRepeat(DType::kFloat32, bias, result, device), {In(2)}, {Out(0)});
}

// `terms` writes [parts, elements]. This has the same inputs, and writes the sum of the parts.
Kernel SummingParts(const Kernel& terms, int64_t parts, int64_t elements, const CpuDevice& cpu);

}  // namespace doppio::ops
