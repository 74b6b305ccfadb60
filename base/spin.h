// Internal: waiting for what takes less time than going to sleep does.
#pragma once

#include <atomic>
#include <thread>

namespace doppio::internal {

// Call it in each round of a loop that waits. After a while it lets other threads have the core.
class SpinBackoff {
 public:
  void operator()() {
    if (yields()) return std::this_thread::yield();
    ++rounds_;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }

  bool yields() const { return rounds_ == kEagerRounds; }

 private:
  static constexpr int kEagerRounds = 256;
  int rounds_ = 0;
};

class SpinLock {
 public:
  void lock() {
    for (SpinBackoff wait; taken_.exchange(true, std::memory_order_acquire);) wait();
  }
  void unlock() { taken_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> taken_ = false;
};

}  // namespace doppio::internal
