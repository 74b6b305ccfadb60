// The launcher of ElementwiseChain's CUDA kernel.
#pragma once

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

struct ChainJob {
  static constexpr int kMaxAxes = 16;
  static constexpr int kMaxLinks = 33;

  // kLoad starts the chain from its operand.
  enum class Action : uint8_t { kLoad, kClamp, kAdd, kSub, kMul, kDiv, kSubFrom, kDivInto };

  struct Link {
    const float* operand;
    // Bit i says that the operand has axis i, and is not broadcast along it.
    uint32_t axes;
    Action action;
    float low;
    float high;
  };

  int64_t elements;
  int rank;
  Divider sizes[kMaxAxes];  // Of Y, innermost first.
  int link_count;
  Link links[kMaxLinks];
  float* y;  // May be an operand that has all its axes.
};

void RunChain(const internal::Queue& queue, const ChainJob& job);

}  // namespace doppio::ops::cuda
