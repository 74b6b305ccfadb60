#include "doppio/tests/simt/grid.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "doppio/tests/simt/abort.h"
#include "doppio/tests/simt/fiber.h"
#include "doppio/tests/simt/memory.h"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;
int4 dynamic_shared[doppio::simt::kMaxSharedBytes / sizeof(int4)];

namespace doppio::simt {
namespace {

enum class Barrier : uint8_t { kKernelEnd, kWarp, kBlock };

// Where a thread is waiting.
struct WaitPoint {
  Barrier barrier;
  int line;

  bool operator==(const WaitPoint&) const = default;
};

struct Thread {
  Fiber* fiber;
  WaitPoint wait;
  uint64_t bits;
};

struct Scheduler {
  std::minstd_rand random{static_cast<uint32_t>(Seed())};
  const std::function<void()>* kernel = nullptr;
  std::vector<Thread> threads;
  std::array<uint64_t, kWarpSize> warp_bits = {};
  bool any_vote = false;
};

Scheduler& scheduler = *new Scheduler;

void RunThread() {
  (*scheduler.kernel)();
  scheduler.threads[threadIdx.x].wait = {Barrier::kKernelEnd, 0};
}

void WaitAt(WaitPoint wait, uint64_t bits) {
  Thread& thread = scheduler.threads[threadIdx.x];
  thread.wait = wait;
  thread.bits = bits;
  thread.fiber->Suspend();
}

std::vector<unsigned> Shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), scheduler.random);
  return order;
}

WaitPoint CommonWaitPoint(std::span<const Thread> threads) {
  for (const Thread& thread : threads) {
    if (thread.wait == threads[0].wait) continue;
    Abort("divergent barrier: threads wait at line %d and at line %d, where 0 is the kernel's end",
          threads[0].wait.line, thread.wait.line);
  }
  return threads[0].wait;
}

// Runs a warp to its next block barrier. Running warps in lockstep would hide a missing barrier.
void RunWarp(unsigned first) {
  const std::span lanes(&scheduler.threads[first], std::min(kWarpSize, blockDim.x - first));
  const std::vector<unsigned> order = Shuffled(lanes.size());
  while (true) {
    for (const unsigned lane : order) {
      threadIdx = {first + lane, 0, 0};
      lanes[lane].fiber->Resume();
    }
    if (CommonWaitPoint(lanes).barrier != Barrier::kWarp) return;
    if (lanes.size() != kWarpSize)
      Abort("a shuffle or vote needs 32 lanes, but the warp has %zu", lanes.size());
    for (unsigned lane = 0; lane < kWarpSize; ++lane) scheduler.warp_bits[lane] = lanes[lane].bits;
  }
}

void RunBlock() {
  const std::span threads(scheduler.threads.data(), blockDim.x);
  do {
    for (const unsigned warp : Shuffled((blockDim.x + kWarpSize - 1) / kWarpSize)) {
      RunWarp(warp * kWarpSize);
    }
    scheduler.any_vote = std::any_of(threads.begin(), threads.end(),
                                     [](const Thread& thread) { return thread.bits != 0; });
  } while (CommonWaitPoint(threads).barrier != Barrier::kKernelEnd);
}

}  // namespace

void RunGrid(dim3 grid, unsigned threads, size_t shared_bytes,
             const std::function<void()>& kernel) {
  while (scheduler.threads.size() < threads) scheduler.threads.push_back({new Fiber(RunThread)});
  scheduler.kernel = &kernel;
  gridDim = grid;
  blockDim = dim3(threads);
  ASAN_POISON_MEMORY_REGION(dynamic_shared, sizeof(dynamic_shared));
  ASAN_UNPOISON_MEMORY_REGION(dynamic_shared, shared_bytes);
  for (const unsigned block : Shuffled(grid.x * grid.y * grid.z)) {
    blockIdx = {block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
    std::memset(dynamic_shared, kPoison, shared_bytes);
    RunBlock();
  }
}

bool SyncBlock(bool vote, int line) {
  WaitAt({Barrier::kBlock, line}, vote ? 1 : 0);
  return scheduler.any_vote;
}

const std::array<uint64_t, kWarpSize>& SyncWarp(unsigned mask, uint64_t bits, int line) {
  if (mask != ~0U) Abort("line %d: the warp mask is %#x, but must name all 32 lanes", line, mask);
  WaitAt({Barrier::kWarp, line}, bits);
  return scheduler.warp_bits;
}

}  // namespace doppio::simt
