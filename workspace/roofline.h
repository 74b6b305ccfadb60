// The roofline of a profile. It is here and not with the profiler because it times our kernels.
#pragma once

#include "doppio/runtime/profile/profile.h"

namespace doppio {

// Sets each operator against the hardware's limits. Measuring those takes all the profile's threads
// for a fraction of a second, once in a process. There is no roofline if other work competed
// with the run or with that measurement.
void AddRoofline(Profile& profile);

namespace internal {
inline Profile WithRoofline(Profile profile, const BenchmarkOptions& options) {
  if (options.roofline) AddRoofline(profile);
  return profile;
}
}  // namespace internal

}  // namespace doppio
