// Internal: detects that other work competed with a measurement for the CPU.
//
// Low CPU time proves nothing, since idle workers sleep. The evidence is time in which a thread was
// ready to run and did not.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "doppio/runtime/profile/timing.h"

namespace doppio::internal {

// What the scheduler did with the process over some time. Figures that are not available are 0.
struct SchedulerStats {
  double wall_ms = 0;
  // The cores that any of its threads may run on.
  int cores = 0;

  // Summed over its threads: on a core, waiting for one, and how often they were given one.
  double running_ms = 0;
  double waiting_ms = 0;
  int64_t timeslices = 0;

  // Of the measuring thread: its CPU time, its involuntary switches and its voluntary ones.
  double caller_ms = 0;
  int64_t caller_preemptions = 0;
  int64_t caller_sleeps = 0;

  // Over all the machine's cores: at work, and kept from it by the hypervisor.
  double machine_busy_ms = 0;
  double stolen_ms = 0;

  // Held back by the quota of its cgroup, or of one above that.
  double throttled_ms = 0;
};

// A warning that names the cause, or nothing if there was no contention.
std::optional<std::string> ContentionWarning(const SchedulerStats& stats, int threads);

// Watches from its construction on. It is used on one thread, the measuring one.
class ContentionMonitor {
 public:
  ContentionMonitor();

  SchedulerStats Stats() const;

  std::optional<std::string> Warning(int threads) const {
    return ContentionWarning(Stats(), threads);
  }

 private:
  struct ThreadTimes {
    int64_t running_ns = 0;
    int64_t waiting_ns = 0;
    int64_t timeslices = 0;
  };

  // By thread id, since threads come and go.
  static std::map<int, ThreadTimes> ReadThreads();

  std::map<int, ThreadTimes> threads_;
  SchedulerStats start_;
  Stopwatch stopwatch_;
};

// The result of `measure()`, or nothing if other work competed with it.
template <class Measure>
auto IfUndisturbed(int threads, const Measure& measure) -> std::optional<decltype(measure())> {
  const ContentionMonitor monitor;
  auto result = measure();
  if (monitor.Warning(threads)) return std::nullopt;
  return result;
}

}  // namespace doppio::internal
