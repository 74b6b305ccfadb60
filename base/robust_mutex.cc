#include "doppio/base/robust_mutex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "doppio/base/error.h"
#include "doppio/base/safepoint.h"

namespace doppio::internal {

bool RobustMutex::held_by_this_thread() const { return owner_ == ThisThreadId(); }

bool RobustMutex::TryLock() {
  uint64_t owner = owner_;
  return (owner == 0 || WasLostInFork(owner)) &&
         owner_.compare_exchange_strong(owner, ThisThreadId());
}

void RobustMutex::lock(const std::function<void()>& poll) {
  if (!starving_ && TryLock()) return;
  Require(!held_by_this_thread(), "a callback cannot use what its own thread is running");
  do {
    AwaitUnlock();
    Safepoint();
    if (poll) poll();
  } while (!TryLock());
  starving_ = false;
}

void RobustMutex::AwaitUnlock() {
  constexpr timespec kPollInterval = {.tv_nsec = 20'000'000};
  const SafeRegion waiting;
  has_sleepers_ = 1;
  if (owner_ == 0 && !starving_) return;
  if (syscall(SYS_futex, &has_sleepers_, FUTEX_WAIT_PRIVATE, 1, &kPollInterval) != 0 &&
      errno == ETIMEDOUT)
    starving_ = true;
}

void RobustMutex::unlock() {
  owner_ = 0;
  if (has_sleepers_ != 0 && has_sleepers_.exchange(0) != 0)
    syscall(SYS_futex, &has_sleepers_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace doppio::internal
