// What happens between the timed runs: progress, pauses, the next inputs, cold caches.
#pragma once

#include "doppio/benchmarks/benchmark_net/inputs.h"
#include "doppio/benchmarks/benchmark_net/progress.h"
#include "doppio/runtime/profile/timing.h"
#include "doppio/workspace/workspace.h"

namespace doppio::benchmark_net {

class BetweenRuns {
 public:
  BetweenRuns(const Settings& settings, const std::vector<Input>& inputs, Workspace& workspace);
  BetweenRuns(const BetweenRuns&) = delete;
  BetweenRuns& operator=(const BetweenRuns&) = delete;

  void BeforeRun(BenchmarkOptions::Phase phase, int64_t run);
  void ShowLayer(size_t done, size_t layers);
  void HideProgress() { progress_.Hide(); }

 private:
  void ShowProgress(BenchmarkOptions::Phase phase, int64_t run);
  void WipeCaches();

  const Settings& settings_;
  const std::vector<Input>& inputs_;
  Workspace& workspace_;
  Progress progress_;
  internal::Stopwatch in_phase_;
  std::vector<uint64_t> wipe_buffer_;
};

}  // namespace doppio::benchmark_net
