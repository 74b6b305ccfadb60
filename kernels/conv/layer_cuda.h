// Convolution on a GPU. It chooses between cuDNN, cuBLAS and kernels of our own.
#pragma once

#include "doppio/kernels/conv/convolution.h"

namespace doppio::ops {

// One pass in float32, of any convolution that is not empty.
Kernel PrepareConvPass(ConvPass pass, const Convolution& conv, const CudaDevice& gpu);

// Y = clamp(Conv(X, W) * scale + shift + residual), in either layout. W is laid out as for Conv. If
// it has 16 bits, X is rounded to its type. The sums and all other buffers are float32.
struct ConvLayer {
  Convolution conv;
  DType filter_type = DType::kFloat32;
  // Which terms the epilogue has. A scale needs a shift. The residual may be the same memory as Y.
  bool scale = false;
  bool shift = false;
  bool residual = false;
  Clamp clamp;
  // Where its channels start, if Y has conv.other_channels too. Those are left as they are, and
  // need channels last and no residual.
  int64_t first_channel = 0;
};

// (X, W, scale, shift, residual) -> (Y). A term that the layer lacks keeps its position, and is not
// read.
Kernel PrepareConvLayer(const ConvLayer& layer, const CudaDevice& gpu);

}  // namespace doppio::ops
