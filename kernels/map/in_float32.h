// Computes in float32 on tensors that are stored in 16 bits.
#pragma once

#include <vector>

#include "doppio/runtime/kernel/kernel.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::ops {

constexpr bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

// The type that a kernel computes in.
constexpr DType Widened(DType dtype) { return IsHalf(dtype) ? DType::kFloat32 : dtype; }

// (halves) -> (float32)
Kernel PrepareWidening(const TensorSpec& halves);

// (float32) -> (halves), rounded to the nearest.
Kernel PrepareNarrowing(const TensorSpec& halves);

// (from) -> (to), where one of the two is float32. The other has 16 bits, or on a GPU also 64.
using PrepareConversion = Kernel (*)(const TensorSpec& from, const TensorSpec& to);
Kernel PrepareHalfConversion(const TensorSpec& from, const TensorSpec& to);
Kernel PrepareGpuConversion(const TensorSpec& from, const TensorSpec& to);

// Shows `kernel` each 16-bit input and output as float32, so that a result is rounded only once.
Kernel InFloat32(Kernel kernel, const std::vector<TensorSpec>& inputs,
                 const std::vector<TensorSpec>& outputs,
                 PrepareConversion convert = PrepareHalfConversion);

}  // namespace doppio::ops
