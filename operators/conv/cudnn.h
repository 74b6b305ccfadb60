// Convolution through cuDNN's legacy interface. All of its calls are in cudnn.cc.
#pragma once

#include "doppio/operators/conv/conv.h"

namespace doppio::ops {

enum class ConvPass : uint8_t {
  kForward,         // (X, W) -> (Y)
  kFilterGradient,  // (X, dY) -> (dW)
  kInputGradient,   // (W, dY) -> (dX)
};

// For a convolution with products whose pad_begin, on both sides, gives its output's size. Nothing,
// if it is too large for cuDNN or cuDNN has no deterministic algorithm for it.
std::optional<Kernel> PrepareCudnn(ConvPass pass, const Convolution& conv, const CudaDevice& gpu);

}  // namespace doppio::ops
