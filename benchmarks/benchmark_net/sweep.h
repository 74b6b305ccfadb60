// Measuring the net with each combination of the sizes, threads, callers and rates that the flags
// list. docs/serving.md describes the method.
#pragma once

#include "doppio/benchmarks/benchmark_net/flags.h"
#include "doppio/runtime/profile/profile.h"

namespace doppio::benchmark_net {

struct Sweep {
  std::vector<SweepPoint> points;
  std::optional<SweepSummary> summary;
};

// Empty if the flags ask for none. Each setting is loaded and measured in a forked process, whose
// memory should be that of the setting alone. So call it before loading a model.
Sweep RunSweep(const Settings& settings);

}  // namespace doppio::benchmark_net
