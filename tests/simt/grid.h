// Runs a kernel's threads on the CPU: one block after another, in a shuffled order.
#pragma once

#include <vector_types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

namespace doppio::simt {

constexpr unsigned kWarpSize = 32;
constexpr size_t kMaxSharedBytes = 48 << 10;

// Blocks must be one-dimensional.
void RunGrid(dim3 grid, unsigned threads, size_t shared_bytes, const std::function<void()>& kernel);

// The barriers below are for kernels. All threads must reach one from the same source `line`.

// Waits for the block. Returns whether `vote` was true in any of its threads.
bool SyncBlock(bool vote, int line);

// Waits for the warp; `mask` must name every lane. Returns each lane's `bits`.
const std::array<uint64_t, kWarpSize>& SyncWarp(unsigned mask, uint64_t bits, int line);

}  // namespace doppio::simt
