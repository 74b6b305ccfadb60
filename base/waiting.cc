#include "doppio/base/waiting.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <utility>

#include "doppio/base/safepoint.h"

namespace doppio::internal {
namespace {

thread_local const OfferedLock* last_offered_lock = nullptr;

}  // namespace

OfferedLock::OfferedLock(Outer outer, std::function<void()> release,
                         std::function<void()> reacquire)
    : previous_(std::exchange(last_offered_lock, this)),
      outer_(outer),
      release_(std::move(release)),
      reacquire_(std::move(reacquire)) {}

OfferedLock::~OfferedLock() { last_offered_lock = previous_; }

void OfferedLock::WithReleased(const std::function<void()>& wait) const {
  release_();
  outer_ == Outer::kReleased&& previous_ != nullptr ? previous_->WithReleased(wait) : wait();
  reacquire_();
}

void WaitUnlocked(const std::function<void()>& wait) {
  const OfferedLock* const offered = last_offered_lock;
  const OfferedLock none(OfferedLock::Outer::kKept);  // A signal handler may wait too.
  (offered != nullptr ? offered : &none)->WithReleased([&] {
    const CriticalRegion suspended(false);
    wait();
  });
}

void ChangeCount::Advance() {
  ++count_;
  if (has_sleepers_.exchange(false)) syscall(SYS_futex, &count_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void ChangeCount::AwaitBriefly(uint32_t seen) {
  constexpr timespec kLongestSleep = {.tv_nsec = 10'000'000};
  const SafeRegion asleep;
  has_sleepers_ = true;
  syscall(SYS_futex, &count_, FUTEX_WAIT_PRIVATE, seen, &kLongestSleep);
}

}  // namespace doppio::internal
