#include "doppio/kernels/cuda/limits.h"
#include "doppio/kernels/cuda/map.cuh"

namespace doppio::ops::cuda {

double MultiplyAdd(const Queue& queue, int steps, float* result) {
  constexpr int kChains = 8;
  constexpr int kRounds = 16;  // Unrolled in each step, to hide the loop's overhead.
  const int64_t threads = int64_t{queue.multiprocessors} * 2048;
  ForEach(queue, threads, [=] __device__(int64_t thread) {
    auto chains = Pack<float, kChains>::Of([=](int i) { return static_cast<float>(thread + i); });
    for (int step = 0; step < steps; ++step) {
#pragma unroll
      for (int i = 0; i < kRounds * kChains; ++i)
        chains.elements[i % kChains] = fmaf(chains[i % kChains], 0.5F, 1);
    }
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kChains; ++i) sum += chains[i];
    if (sum < 0) *result = sum;  // Never true; keeps the loop from being optimized out.
  });
  return 2.0 * kChains * kRounds * steps * static_cast<double>(threads);
}

}  // namespace doppio::ops::cuda
