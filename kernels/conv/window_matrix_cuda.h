// Convolution on a GPU without cuDNN, as cuBLAS's products with the *window matrix*, which has a
// row for each pixel of Y. It is made a *slab* of rows at a time, so that its memory is bounded.
#pragma once

#include "doppio/kernels/conv/convolution.h"

namespace doppio::ops {

// For any convolution that is not empty. In the forward pass W may have 16 bits, and X is then
// rounded to its type.
Kernel PrepareWindowProducts(ConvPass pass, const Convolution& conv, const CudaDevice& gpu,
                             DType filter_type = DType::kFloat32);

}  // namespace doppio::ops
