// Reduction as a building block: gradients of broadcasts and global pooling use it too.
#pragma once

#include "doppio/runtime/kernel/kernel.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::ops {

enum class Reducer : uint8_t { kSum, kNegatedSum, kMean, kMax, kMin };

struct Reduction {
  Reducer reducer;
  DType dtype;
  Shape from;
  // Broadcasts to `from`: the reduced axes are 1, or missing in front.
  Shape to;

  bool IsExtreme() const { return reducer == Reducer::kMax || reducer == Reducer::kMin; }

  // What the sum is multiplied by.
  double Scale() const {
    if (reducer == Reducer::kNegatedSum) return -1;
    if (reducer != Reducer::kMean || from.elements() == 0) return 1;
    return static_cast<double>(to.elements()) / static_cast<double>(from.elements());
  }

  // One for each element that is combined with another, and one for each result that is scaled.
  double Flops() const {
    const int64_t combined = std::max<int64_t>(from.elements() - to.elements(), 0);
    return static_cast<double>(combined + (Scale() != 1 ? to.elements() : 0));
  }
  // A comparison for each element, or a division for each mean.
  double GradientFlops() const {
    return static_cast<double>(IsExtreme() ? from.elements() : Scale() != 1 ? to.elements() : 0);
  }
};

// (X) -> (Y). Runs in place when nothing is reduced.
Kernel PrepareReduction(const Reduction& reduction, const CpuDevice& cpu);
Kernel PrepareReduction(const Reduction& reduction, const CudaDevice& gpu);

// (dY, X, Y) -> (dX), for floats. Only a maximum or minimum reads X and Y.
Kernel PrepareReductionGradient(const Reduction& reduction, const CpuDevice& cpu);
Kernel PrepareReductionGradient(const Reduction& reduction, const CudaDevice& gpu);

// (small) -> (full), which is the gradient of a sum.
Kernel PrepareRepeat(DType dtype, const Shape& small, const Shape& full, const auto& device) {
  return PrepareReductionGradient({Reducer::kSum, dtype, full, small}, device);
}

}  // namespace doppio::ops
