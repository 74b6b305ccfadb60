// The launchers of the stylizer's CUDA kernels. Images have 4 bytes for each pixel, or 3 planes.
#pragma once

#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

void UnpackPixels(const Queue& queue, int64_t images, int64_t area, const uint8_t* pixels,
                  const float* mean, const float* noise, int64_t noise_size, float* planes);
void PackPixels(const Queue& queue, int64_t images, int64_t area, const float* planes,
                const float* mean, uint8_t* pixels);

}  // namespace doppio::ops::cuda
