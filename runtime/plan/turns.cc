#include <algorithm>

#include "doppio/base/safepoint.h"
#include "doppio/runtime/plan/turns.h"

namespace doppio::internal {

bool Claim::ConflictsWith(const Claim& other) const {
  const auto disturbs = [](const Claim& writer, const Claim& user) {
    return std::any_of(writer.writes.begin(), writer.writes.end(), [&](const std::string& blob) {
      return user.reads.contains(blob) || user.writes.contains(blob);
    });
  };
  return alone || other.alone || disturbs(*this, other) || disturbs(other, *this);
}

Turns::Turn::Turn(Turns& turns, const Claim& claim) : turns_(turns) {
  const std::scoped_lock lock(turns.mutex_);
  place_ = turns.queue_.insert(turns.queue_.end(), &claim);
}

// It delegates, so that the destructor leaves the queue when `poll` throws.
Turns::Turn::Turn(Turns& turns, const Claim& claim, const std::function<void()>& poll)
    : Turn(turns, claim) {
  while (!Await()) poll();
}

bool Turns::Turn::Await() {
  const auto granted = [&] {
    return std::none_of(turns_.queue_.begin(), place_,
                        [&](const Claim* earlier) { return (*place_)->ConflictsWith(*earlier); });
  };
  std::unique_lock lock(turns_.mutex_);
  if (granted()) return true;
  const SafeRegion waiting;
  return turns_.released_.wait_for(lock, std::chrono::milliseconds(20), granted);
}

Turns::Turn::~Turn() {
  const std::scoped_lock lock(turns_.mutex_);
  turns_.queue_.erase(place_);
  turns_.released_.notify_all();
}

}  // namespace doppio::internal
