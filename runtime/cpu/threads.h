// Parallel loops, on the one pool of helper threads that the process has.
//
// A loop is cut into shares by its size and the thread count alone. The calling thread runs shares
// too, and takes over those that no helper has begun. So a loop gives the same result whether the
// helpers are prompt, late or absent, and one share must never wait for another to begin.
#pragma once

#include <algorithm>
#include <cstdint>

namespace doppio {

// A range of a loop's items.
struct Share {
  int64_t begin;
  int64_t end;
  // Below CpuDevice::threads: an index into per-thread scratch.
  int worker;
};

namespace internal {

constexpr int kMaxThreads = 1024;

// Below this many elements a thread, handing work to another costs more than it saves.
constexpr int64_t kElementsPerThread = 16 << 10;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

constexpr int64_t MostShares(int64_t count, int64_t item_elements) {
  return std::min(count, count * item_elements / kElementsPerThread);
}

// Throws Cancelled if Ctrl-C is to stop the kernel that is running. Inside a share it does nothing.
void ThrowIfInterrupted();

enum class LoopSchedule : uint8_t { kStatic, kDynamic };

struct ParallelLoop {
  int64_t count;
  int64_t item_elements;
  LoopSchedule schedule;
  void (*call)(const void* body, Share);
  const void* body;
};

// A library of operators has its own copy of this pointer, which is set to the host's.
using LoopRunner = void (*)(const ParallelLoop&);
extern LoopRunner run_loop;

template <class Body>
void RunLoop(LoopSchedule schedule, int64_t count, int64_t item_elements, const Body& body) {
  if (MostShares(count, item_elements) < 2) return body(Share{0, count, 0});
  const auto call = [](const void* erased, Share share) {
    (*static_cast<const Body*>(erased))(share);
  };
  run_loop({count, item_elements, schedule, call, &body});
}

// Sets how many threads the calling thread's loops may use, until the end of the scope.
class ScopedThreads {
 public:
  // 0 keeps the count of the enclosing scope, or else takes the default.
  explicit ScopedThreads(int threads);
  ScopedThreads(const ScopedThreads&) = delete;
  ScopedThreads& operator=(const ScopedThreads&) = delete;
  ~ScopedThreads();

  int count() const { return count_; }

 private:
  int previous_;
  int count_;
};

}  // namespace internal

// Calls `body(Share)` on consecutive ranges that cover [0, count), at most one for each thread, and
// each with a `worker` of its own. An item touches about `item_elements` elements; a small total
// stays on the calling thread, as does a loop inside another's share. `body` must not throw.
template <class Body>
void ParallelFor(int64_t count, int64_t item_elements, const Body& body) {
  internal::RunLoop(internal::LoopSchedule::kStatic, count, item_elements, body);
}

// The same with several ranges for each thread, so that a slow thread does fewer. Prefer it unless
// starting a range is costly. Ranges with the same `worker` run one after the other; which worker
// a range gets differs from run to run, and 0 is the calling thread. Under Python, Ctrl-C may end
// the loop early with Cancelled.
template <class Body>
void ParallelForDynamic(int64_t count, int64_t item_elements, const Body& body) {
  internal::RunLoop(internal::LoopSchedule::kDynamic, count, item_elements, body);
}

}  // namespace doppio
