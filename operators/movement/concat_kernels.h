#pragma once

#include <cstddef>

#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

// A matrix of bytes, copied between two larger ones.
struct BlockCopy {
  const std::byte* from;
  std::byte* to;
  int64_t width;
  int64_t from_pitch;
  int64_t to_pitch;
};

constexpr int kMaxBlockCopies = 32;

// With one launch. None may be empty.
void CopyBlocks(const internal::Queue& queue, int64_t rows, const BlockCopy* copies, int count);

}  // namespace doppio::ops::cuda
