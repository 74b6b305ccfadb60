// Internal: timing a net.
#pragma once

#include "doppio/runtime/net/net.h"
#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

struct Target {
  Net& net;
  BenchmarkOptions options;
};

Profile Benchmark(const Target& target);

// The two take short turns. The counts of runs are those of `target`, whose profile is returned.
Profile BenchmarkAgainst(const Target& target, const Target& other);

}  // namespace doppio::internal
