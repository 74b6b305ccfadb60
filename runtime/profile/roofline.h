// Internal: how far each operator is from the hardware's limit.
#pragma once

#include <map>
#include <mutex>

#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

// Measures the limits of a device. Returns nothing if other work disturbed that.
std::optional<Limits> ProbeLimits(Device device, int threads);

// The limits of each device and thread count, once they have been measured undisturbed.
class LimitsCache {
 public:
  // Returns nothing if other work disturbed the measurement.
  using Probe = std::function<std::optional<Limits>(Device device, int threads)>;
  // The same for the CPU's FLOP/s in a lower precision.
  using CeilingProbe = std::function<std::optional<double>(DType precision, int threads)>;

  LimitsCache(Probe probe, CeilingProbe ceiling_probe)
      : probe_(std::move(probe)), ceiling_probe_(std::move(ceiling_probe)) {}

  // Both give nothing if the machine is too busy. A later call tries again.
  std::optional<Limits> Get(Device device, int threads);
  std::optional<double> GetCeiling(DType precision, int threads);

 private:
  Probe probe_;
  CeilingProbe ceiling_probe_;
  std::mutex mutex_;
  std::map<std::pair<Device, int>, Limits> known_;
  std::map<std::pair<DType, int>, double> known_ceilings_;
};

// As the public AddRoofline, with the limits of `cache`.
void AddRoofline(Profile& profile, LimitsCache& cache);

// Gives each operator its roofline from `profile.ceilings` and `profile.limits`, which must have
// every device in use. Raises a limit that an operator beat by no more than noise.
void ApplyLimits(Profile& profile);

}  // namespace doppio::internal
