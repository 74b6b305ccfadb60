// Ways to keep the pool's helpers from their work.
#pragma once

#include <latch>
#include <thread>

#include "doppio/runtime/cpu/cores.h"
#include "doppio/runtime/cpu/thread_pool.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::test {

// While it lives, helpers are offered work but come late.
class DelayedHelpers {
 public:
  explicit DelayedHelpers(std::chrono::microseconds delay) { internal::DelayHelpers(delay); }
  DelayedHelpers(const DelayedHelpers&) = delete;
  ~DelayedHelpers() { internal::DelayHelpers({}); }
};

// While it lives, another caller has all the helpers that a loop of up to `threads` could get.
class AbsentHelpers {
 public:
  explicit AbsentHelpers(int threads) {
    caller_ = std::jthread([this, count = std::max(threads, internal::UsableCores())] {
      const internal::ScopedThreads scope(count);
      ParallelFor(count, internal::kElementsPerThread, [this](Share share) {
        if (share.worker == 0) reserved_.count_down();
        released_.wait();
      });
    });
    reserved_.wait();
  }
  ~AbsentHelpers() { released_.count_down(); }

 private:
  std::latch reserved_{1};
  std::latch released_{1};
  std::jthread caller_;
};

}  // namespace doppio::test
