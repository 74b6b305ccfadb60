// The CUDA kernels that stand for those of attention.h and softmax_attention.h.
#pragma once

#include "doppio/operators/attention/params.h"
#include "doppio/operators/attention/softmax_attention.h"

namespace doppio::ops {

Kernel PrepareGpuAttention(const AttentionParams& params, const CudaDevice& gpu);

// A kernel's arguments have room for this many runs in the batch of each operand, and for this many
// masks.
constexpr size_t kMaxAttentionBatchRuns = 6;
constexpr size_t kMaxAttentionMasks = 5;

Kernel PrepareGpuSoftmaxAttention(const SoftmaxAttention& attention, const CudaDevice& gpu);

}  // namespace doppio::ops
