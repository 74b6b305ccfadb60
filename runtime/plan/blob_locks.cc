#include <algorithm>

#include "doppio/base/safepoint.h"
#include "doppio/runtime/plan/blob_locks.h"

namespace doppio::internal {

bool BlobAccess::ConflictsWith(const BlobAccess& other) const {
  const auto disturbs = [](const BlobAccess& writer, const BlobAccess& user) {
    return std::ranges::any_of(writer.writes, [&](const std::string& blob) {
      return user.reads.contains(blob) || user.writes.contains(blob);
    });
  };
  return exclusive || other.exclusive || disturbs(*this, other) || disturbs(other, *this);
}

BlobLocks::Guard::Guard(BlobLocks& locks, const BlobAccess& access) : locks_(locks) {
  const std::scoped_lock lock(locks.mutex_);
  place_ = locks.queue_.insert(locks.queue_.end(), &access);
}

// It delegates, so that the destructor leaves the queue when `poll` throws.
BlobLocks::Guard::Guard(BlobLocks& locks, const BlobAccess& access,
                        const std::function<void()>& poll)
    : Guard(locks, access) {
  while (!WaitBriefly()) poll();
}

bool BlobLocks::Guard::WaitBriefly() {
  const auto granted = [&] {
    return std::none_of(locks_.queue_.begin(), place_, [&](const BlobAccess* earlier) {
      return (*place_)->ConflictsWith(*earlier);
    });
  };
  std::unique_lock lock(locks_.mutex_);
  if (granted()) return true;
  const SafeRegion waiting;
  return locks_.released_.wait_for(lock, std::chrono::milliseconds(20), granted);
}

BlobLocks::Guard::~Guard() {
  const std::scoped_lock lock(locks_.mutex_);
  locks_.queue_.erase(place_);
  locks_.released_.notify_all();
}

}  // namespace doppio::internal
