// Internal: how an operator waits for another thread, as on a queue, without keeping that thread
// out. Whoever holds a lock around a run, as Python and a plan do, offers it for such waits.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace doppio::internal {

// Offers a lock of this thread until the end of the scope. They nest.
class OfferedLock {
 public:
  // What a wait does with the locks that were offered before this one.
  enum class Outer : uint8_t { kReleased, kKept };

  // `reacquire` may throw Cancelled.
  explicit OfferedLock(
      Outer outer, std::function<void()> release = [] {}, std::function<void()> reacquire = [] {});
  OfferedLock(const OfferedLock&) = delete;
  ~OfferedLock();

 private:
  friend void WaitUnlocked(const std::function<void()>& wait);
  void WithReleased(const std::function<void()>& wait) const;

  const OfferedLock* previous_;
  Outer outer_;
  std::function<void()> release_;
  std::function<void()> reacquire_;
};

// Calls `wait` without the offered locks, and outside any critical region. Other threads may use
// the workspace meanwhile. If it throws the locks stay released, so the run must touch no more
// blobs.
void WaitUnlocked(const std::function<void()>& wait);

// Counts changes, so that threads can sleep until the next. Unlike a condition variable, it
// survives a fork that loses its sleepers.
class ChangeCount {
 public:
  uint32_t value() const { return count_; }
  void Advance();
  // Returns once the value is not `seen`, or after a few milliseconds. It is a safepoint.
  void AwaitBriefly(uint32_t seen);

 private:
  std::atomic<uint32_t> count_ = 0;  // A futex.
  std::atomic<bool> has_sleepers_ = false;
};

}  // namespace doppio::internal
