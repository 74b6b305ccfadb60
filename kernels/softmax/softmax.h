// Softmax along each row of a float32 matrix.
#pragma once

#include "doppio/runtime/kernel/kernel.h"

namespace doppio::ops {

// (X) -> (Y). Y may overwrite X.
Kernel PrepareSoftmax(Shape::Matrix matrix, const CpuDevice& cpu);
Kernel PrepareSoftmax(Shape::Matrix matrix, const CudaDevice& gpu);

// (Y, dY) -> (dX). dX may overwrite either.
Kernel PrepareSoftmaxGradient(Shape::Matrix matrix, const CpuDevice& cpu);
Kernel PrepareSoftmaxGradient(Shape::Matrix matrix, const CudaDevice& gpu);

}  // namespace doppio::ops
