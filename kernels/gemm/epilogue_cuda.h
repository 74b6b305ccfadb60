// The epilogue of a product or a convolution on a GPU.
//
// It is a pass of its own. cuBLASLt has no upper bound, and neither it nor cuDNN promises that its
// fused Relu keeps a NaN.
#pragma once

#include "doppio/kernels/gemm/gemm.h"
#include "doppio/kernels/gemm/gemm_kernels.h"
#include "doppio/kernels/layout/channel_view.h"

namespace doppio::ops {

// Which terms of clamp(sum * scale + shift + residual) a kernel has.
struct EpilogueTerms {
  bool scale;
  bool shift;
  bool residual;
  Clamp clamp;

  // From inputs 2, 3 and 4.
  cuda::EpilogueArgs In(const Buffers& io) const {
    return {scale ? io.in<float>(2) : nullptr, shift ? io.in<float>(3) : nullptr,
            residual ? io.in<float>(4) : nullptr, clamp.low, clamp.high};
  }
};

// `product` is (A, B) -> (sums of shape `y`). This is (A, B, scale, shift, residual) -> (Y), where
// the residual may be Y. If Y has other channels too, the results start at `first_channel`.
Kernel FollowedByEpilogue(const Kernel& product, const EpilogueTerms& terms, const ChannelView& y,
                          int64_t first_channel = 0, int64_t other_channels = 0);

}  // namespace doppio::ops
