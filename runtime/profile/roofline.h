// Internal: how far each operator is from the hardware's limit.
#pragma once

#include <map>
#include <mutex>

#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

// The limits of each device and thread count, once they have been measured undisturbed.
class LimitsCache {
 public:
  // Returns nothing if other work disturbed the measurement.
  using Probe = std::function<std::optional<Limits>(Device device, int threads)>;

  explicit LimitsCache(Probe probe) : probe_(std::move(probe)) {}

  // Nothing if the machine is too busy. A later call tries again.
  std::optional<Limits> Get(Device device, int threads);

 private:
  Probe probe_;
  std::mutex mutex_;
  std::map<std::pair<Device, int>, Limits> known_;
};

// As the public AddRoofline, with the limits of `cache`.
void AddRoofline(Profile& profile, LimitsCache& cache);

// Gives each operator its roofline from `profile.limits`, which must have every device in use.
// Raises a limit that an operator beat by no more than noise.
void ApplyLimits(Profile& profile);

}  // namespace doppio::internal
