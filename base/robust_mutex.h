// Internal: the one lock that may be held at a safepoint.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace doppio::internal {

// A forked child finds it free if its owner was another thread. So what it guards must be whole at
// every safepoint.
class RobustMutex {
 public:
  // Waiting is a safepoint, and so may throw Cancelled. So may `poll`, which is called meanwhile.
  // Throws Error if this thread is the owner.
  void lock(const std::function<void()>& poll = {});
  void unlock();

  bool held_by_this_thread() const;

 private:
  bool TryLock();
  void AwaitUnlock();

  std::atomic<uint64_t> owner_ = 0;
  std::atomic<uint32_t> has_sleepers_ = 0;  // A futex.
  // A thread has waited for long, so newcomers let it go first.
  std::atomic<bool> starving_ = false;
};

}  // namespace doppio::internal
