// Included by every .cu file, which holds only kernels and their launchers. The tests also run
// those in an emulator (tests/simt), so they follow these rules:
//   - no CUB, cooperative groups or inline PTX;
//   - no static shared memory: use SharedArray;
//   - blocks never wait for each other, so a scan or sum of a whole tensor takes several launches.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/runtime/cuda/queue.h"

extern __shared__ int4 dynamic_shared[];

namespace doppio::ops::cuda {

using internal::FaultRecord;
using internal::FaultSink;
using internal::Queue;

constexpr int kWarpSize = 32;
constexpr unsigned kFullMask = 0xffffffff;
constexpr int kBlockSize = 256;
// For __launch_bounds__. A low minimum lets ptxas use more registers instead of spilling.
constexpr int kMinBlocksPerSm = 2;

// Shared memory starts with 16 bytes for each warp, for block-wide reductions and scans.
constexpr int kExchangeWords = 32;

template <class T>
__device__ inline T* ExchangeArray() {
  return reinterpret_cast<T*>(dynamic_shared);
}

// The kernel's own shared memory, of Grid::shared_bytes.
template <class T>
__device__ inline T* SharedArray() {
  return reinterpret_cast<T*>(dynamic_shared + kExchangeWords);
}

struct Grid {
  // The blocks there is work for. Fewer may be launched, so kernels must stride by gridDim.x.
  int64_t blocks;
  int threads = kBlockSize;
  size_t shared_bytes = 0;
  int height = 1;  // gridDim.y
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

// Calls `body(i)` for this thread's part of [0, count). Adjacent threads get adjacent indices.
template <class Body>
__device__ __forceinline__ void GridStrideLoop(int64_t count, const Body& body) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) body(i);
}

// Records an out-of-range value; the host throws at its next synchronization. The fault with the
// lowest key (kernel, then position) is kept, and only a thread that lowers it takes the lock.
__device__ inline void ReportFault(const FaultSink& sink, int64_t position, int64_t first = 0,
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
