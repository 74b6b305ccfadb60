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

enum class Place : uint8_t { kEnd, kWarpMeeting, kBlockMeeting };

// Where a thread is waiting.
struct Stop {
  Place place;
  int line;

  bool operator==(const Stop&) const = default;
};

struct Thread {
  Fiber* fiber;
  Stop stop;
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
  scheduler.threads[threadIdx.x].stop = {Place::kEnd, 0};
}

void WaitAt(Stop stop, uint64_t bits) {
  Thread& thread = scheduler.threads[threadIdx.x];
  thread.stop = stop;
  thread.bits = bits;
  thread.fiber->Suspend();
}

std::vector<unsigned> Shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), scheduler.random);
  return order;
}

Stop CommonStop(std::span<const Thread> threads) {
  for (const Thread& thread : threads) {
    if (thread.stop == threads[0].stop) continue;
    Abort("divergent barrier: threads wait at line %d and at line %d, where 0 is the kernel's end",
          threads[0].stop.line, thread.stop.line);
  }
  return threads[0].stop;
}

// As far as it can go. Were the warps to take turns, they would hide a missing barrier.
void RunWarp(unsigned first) {
  const std::span lanes(&scheduler.threads[first], std::min(kWarpSize, blockDim.x - first));
  const std::vector<unsigned> order = Shuffled(lanes.size());
  while (true) {
    for (const unsigned lane : order) {
      threadIdx = {first + lane, 0, 0};
      lanes[lane].fiber->Resume();
    }
    if (CommonStop(lanes).place != Place::kWarpMeeting) return;
    if (lanes.size() != kWarpSize) Abort("a shuffle or vote in a warp that lacks some lanes");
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
  } while (CommonStop(threads).place != Place::kEnd);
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
    std::memset(dynamic_shared, kDirt, shared_bytes);
    RunBlock();
  }
}

bool MeetBlock(bool vote, int line) {
  WaitAt({Place::kBlockMeeting, line}, vote ? 1 : 0);
  return scheduler.any_vote;
}

const std::array<uint64_t, kWarpSize>& MeetWarp(unsigned mask, uint64_t bits, int line) {
  if (mask != ~0U) Abort("line %d: only a whole warp can meet here", line);
  WaitAt({Place::kWarpMeeting, line}, bits);
  return scheduler.warp_bits;
}

}  // namespace doppio::simt
