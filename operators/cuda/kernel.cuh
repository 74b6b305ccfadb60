// The prelude of every .cu file, which holds only kernels and their launchers. The tests also run
// them in an emulator, so they keep to these rules:
//   - no CUB, cooperative groups or inline PTX;
//   - no static shared memory: SharedArray is all there is;
//   - blocks never wait on each other, so a scan or a sum over a whole tensor takes several
//   launches.
#pragma once

#define DOPPIO_GPU_CODE

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "doppio/operators/cuda/indexer.h"
#include "doppio/runtime/cuda/queue.h"

extern __shared__ int4 dynamic_shared[];

namespace doppio::ops::cuda {

using internal::FaultRecord;
using internal::FaultSink;
using internal::Queue;

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xffffffff;
constexpr int kBlockSize = 256;
// For __launch_bounds__. Told this, ptxas takes the registers it needs rather than spill for more
// warps.
constexpr int kFewBlocks = 2;

// The start of shared memory is where the warps of a block meet, with 16 bytes for each.
constexpr int kExchangeWords = 32;

template <class T>
__device__ inline T* ExchangeArray() {
  return reinterpret_cast<T*>(dynamic_shared);
}

// The Grid::shared_bytes that follow.
template <class T>
__device__ inline T* SharedArray() {
  return reinterpret_cast<T*>(dynamic_shared + kExchangeWords);
}

struct Grid {
  // As many as there is work for. Fewer may be launched, so each strides by gridDim.x.
  int64_t blocks;
  int threads = kBlockSize;
  size_t shared_bytes = 0;
  int height = 1;
};

template <class... Parameter, class... Argument>
void Launch(const Queue& queue, const Grid& grid, void (*kernel)(Parameter...),
            const Argument&... arguments) {
  // Enough for every multiprocessor to stay full to the end.
  const int64_t most_blocks = int64_t{32} * queue.multiprocessors;
  if (grid.blocks == 0) return;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(std::min(grid.blocks, most_blocks)), grid.height);
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = kExchangeWords * sizeof(int4) + grid.shared_bytes;
  config.stream = queue.stream;
  internal::Check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

__device__ inline int ThreadInBlock() { return static_cast<int>(threadIdx.x); }
__device__ inline int ThreadsInBlock() { return static_cast<int>(blockDim.x); }
__device__ inline int LaneInWarp() { return ThreadInBlock() % kWarpSize; }

// Calls `body(i)` for this thread's share of [0, count). Neighbours get neighbouring positions.
template <class Body>
__device__ __forceinline__ void ForGridPositions(int64_t count, const Body& body) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) body(i);
}

// Notes a value that is out of range, which the host hears of at its next wait. Only a thread that
// beats the least key so far takes the lock.
__device__ inline void Report(const FaultSink& sink, int64_t position, int64_t first = 0,
                              int64_t second = 0) {
  constexpr int64_t kLastPosition = (int64_t{1} << FaultRecord::kPositionBits) - 1;
  const unsigned long long key =
      sink.first_key + (position < kLastPosition ? position : kLastPosition);
  if (atomicMin(&sink.record->key, key) <= key) return;
  volatile FaultRecord* record = sink.record;
  while (atomicCAS(&sink.record->lock, FaultRecord::kNone, 0) != FaultRecord::kNone) {
  }
  __threadfence();
  if (record->key == key) {
    record->values[0] = first;
    record->values[1] = second;
  }
  __threadfence();
  atomicExch(&sink.record->lock, FaultRecord::kNone);
}

}  // namespace doppio::ops::cuda
