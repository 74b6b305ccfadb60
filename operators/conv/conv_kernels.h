#pragma once

#include "doppio/kernels/cuda/image_indexer.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

// Copies one image into another, moved by `shift` along the spatial axes. What falls outside is cut
// off, and what is left over is 0.
void CopyShifted(const internal::Queue& queue, const ImageIndexer& source, const float* from,
                 const std::array<int64_t, 3>& shift, const ImageIndexer& target, float* to);

}  // namespace doppio::ops::cuda
