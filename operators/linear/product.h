// What fully connected layers and matrix multiplications share.
#pragma once

#include "doppio/kernels/gemm/gemm.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

// An operator's product of two dense inputs, and the shape of its output.
struct MatrixProduct {
  GemmParams gemm;
  Shape result;

  // Sets the output's shape too.
  Recipe Forward(Specs& io) const {
    io.SetOutput(0, DType::kFloat32, result);
    return {gemm.Flops(), [gemm = gemm](const Toolkit& tools) { return tools.Gemm(gemm); }};
  }
};

enum class Side : uint8_t { kA, kB };

// The gradient of one operand of C = A * B, in the layout that the operand is stored in. It is the
// product of dC and the other operand, summed over the batch axes along which it was broadcast.
class OperandGradient {
 public:
  OperandGradient(const GemmParams& forward, Side side);

  double Flops() const { return gemm_.Flops() + sum_.Flops(); }
  // For a chain whose inputs are A, B and dC. Returns the name of the product's kernel.
  std::string AddTo(Chain& chain, const Toolkit& tools, Slot gradient) const;

 private:
  GemmParams gemm_;
  std::vector<Slot> factors_;
  Reduction sum_;
};

}  // namespace doppio::ops
