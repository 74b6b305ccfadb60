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

// Blocks have one dimension.
void RunGrid(dim3 grid, unsigned threads, size_t shared_bytes, const std::function<void()>& kernel);

// For the kernel's threads. All that meet must come from the same `line` of the source.

// Waits for the block. Returns whether any of its threads voted.
bool MeetBlock(bool vote, int line);

// Waits for the warp, of which `mask` must name every lane. Returns what each has brought.
const std::array<uint64_t, kWarpSize>& MeetWarp(unsigned mask, uint64_t bits, int line);

}  // namespace doppio::simt
