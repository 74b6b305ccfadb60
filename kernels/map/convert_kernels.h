// The launcher of the CUDA kernel that converts between floating-point types.
#pragma once

#include "doppio/kernels/cuda/any_float.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

// An array is float64 if it is `wide`, and otherwise float32, float16 or bfloat16.
void ConvertFloats(const Queue& queue, int64_t count, AnyFloatInput from, bool from_wide,
                   AnyFloatOutput to, bool to_wide);

}  // namespace doppio::ops::cuda
