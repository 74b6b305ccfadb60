#include <algorithm>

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
  std::unique_lock lock(turns.mutex_);
  place_ = turns.queue_.insert(turns.queue_.end(), &claim);
  turns.released_.wait(lock, [&] {
    return std::none_of(turns.queue_.begin(), place_,
                        [&](const Claim* earlier) { return claim.ConflictsWith(*earlier); });
  });
}

Turns::Turn::~Turn() {
  const std::scoped_lock lock(turns_.mutex_);
  turns_.queue_.erase(place_);
  turns_.released_.notify_all();
}

}  // namespace doppio::internal
