// Internal: timing a net. The roofline is left to the caller: see workspace/roofline.h.
#pragma once

#include "doppio/runtime/net/net.h"
#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

// A net, and how to time it.
struct BenchmarkTarget {
  Net& net;
  BenchmarkOptions options;
  // The blobs that are needed after a run, if that is known.
  std::span<const std::string> outputs = {};
  // For a net that has a faster way to run than step by step. It is called before each timed run of
  // the whole net, and returns what to time.
  std::function<std::function<void()>()> prepare_run = {};
};

Profile Benchmark(const BenchmarkTarget& target);

struct ProfilePair {
  Profile target;
  Profile other;
};

// The two take short turns. The counts of runs are those of `target`, whose profile gets the
// comparison.
ProfilePair BenchmarkAgainst(const BenchmarkTarget& target, const BenchmarkTarget& other);

}  // namespace doppio::internal
