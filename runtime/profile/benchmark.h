// Internal: timing a net.
#pragma once

#include "doppio/runtime/net/net.h"
#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

// A net, and how to time it.
struct BenchmarkTarget {
  Net& net;
  BenchmarkOptions options;
};

Profile Benchmark(const BenchmarkTarget& target);

// The two take short turns. The counts of runs are those of `target`, whose profile is returned.
Profile BenchmarkAgainst(const BenchmarkTarget& target, const BenchmarkTarget& other);

}  // namespace doppio::internal
