// Convolution through cuDNN's legacy interface. All of its calls are in cudnn.cc.
#pragma once

#include "doppio/kernels/conv/convolution.h"
#include "doppio/kernels/cuda/host.h"

namespace doppio::ops {

// The convolution must not be empty, and pad_begin on both sides must give the size of Y. Returns
// nothing if it is too large for cuDNN, or cuDNN has no deterministic direct algorithm for it.
std::optional<Kernel> PrepareCudnn(ConvPass pass, const Convolution& conv, const CudaDevice& gpu);

// Whether that kernel may be run on these buffers.
bool IsAlignedForCudnn(const Buffers& io);

}  // namespace doppio::ops
