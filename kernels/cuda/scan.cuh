// The prefix sums of a whole array. They are unsigned, so that bad input wraps around.
#pragma once

#include "doppio/kernels/cuda/chunks.h"
#include "doppio/kernels/cuda/thread_group.cuh"

namespace doppio::ops::cuda {

static_assert(Chunks::kMost <= kBlockSize, "each thread reads the sum of one chunk");

// Of all chunks but the last, which comes before no other.
template <class Term>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    SumChunksKernel(Chunks chunks, const __grid_constant__ Term term, uint64_t* sums) {
  for (int64_t chunk = blockIdx.x; chunk < chunks.count() - 1; chunk += gridDim.x) {
    uint64_t sum = 0;
    for (int64_t i = chunks.Begin(chunk) + ThreadInBlock(); i < chunks.End(chunk); i += kBlockSize)
      sum += term(i);
    sum = GroupSum(sum, kBlockSize);
    if (ThreadInBlock() == 0) sums[chunk] = sum;
  }
}

template <class Term, class Use>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    ScanChunksKernel(Chunks chunks, int64_t count, const __grid_constant__ Term term,
                     const __grid_constant__ Use use, const uint64_t* sums) {
  constexpr int64_t kPerThread = 4;
  for (int64_t chunk = blockIdx.x; chunk < chunks.count(); chunk += gridDim.x) {
    const int64_t end = chunks.End(chunk);
    uint64_t carried = 0;
    if (chunk > 0)
      carried = GroupSum<uint64_t>(ThreadInBlock() < chunk ? sums[ThreadInBlock()] : 0, kBlockSize);
    for (int64_t tile = chunks.Begin(chunk); tile < end; tile += kBlockSize * kPerThread) {
      const int64_t first = tile + ThreadInBlock() * kPerThread;
      uint64_t terms[kPerThread] = {};
      uint64_t own = 0;
#pragma unroll
      for (int k = 0; k < kPerThread; ++k) {
        if (first + k < end && first + k < count) terms[k] = term(first + k);
        own += terms[k];
      }
      const ScanResult<uint64_t> scan = BlockScan(own);
      uint64_t before = carried + scan.before;
#pragma unroll
      for (int k = 0; k < kPerThread; ++k) {
        if (first + k < end) use(first + k, before, terms[k]);
        before += terms[k];
      }
      carried += scan.total;
    }
  }
}

// Calls `use(i, the sum of the terms before i, term(i))` for each i below `count`, and also
// `use(count, the sum of all, 0)`. `term` may be called twice. A short array takes one launch.
template <class Term, class Use>
void Scan(const Queue& queue, int64_t count, const Term& term, const Use& use, std::byte* scratch) {
  const Chunks chunks(count + 1, 4096);
  auto* sums = reinterpret_cast<uint64_t*>(scratch);
  Launch(queue, {chunks.count() - 1}, SumChunksKernel<Term>, chunks, term, sums);
  Launch(queue, {chunks.count()}, ScanChunksKernel<Term, Use>, chunks, count, term, use, sums);
}

}  // namespace doppio::ops::cuda
