#include "doppio/runtime/profile/contention.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>

#include "doppio/base/error.h"
#include "doppio/runtime/cpu/cores.h"

namespace doppio::internal {
namespace {

double NanosecondsToMs(int64_t ns) { return static_cast<double>(ns) / 1e6; }

void ReadCallerTimes(SchedulerStats& stats) {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  stats.caller_ms = NanosecondsToMs(int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec);
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  stats.caller_preemptions = usage.ru_nivcsw;
  stats.caller_sleeps = usage.ru_nvcsw;
}

void ReadMachineTimes(SchedulerStats& stats) {
  std::string label;
  double user = 0, nice = 0, system = 0, idle = 0, iowait = 0, irq = 0, softirq = 0, steal = 0;
  std::ifstream("/proc/stat") >> label >> user >> nice >> system >> idle >> iowait >> irq >>
      softirq >> steal;
  const double tick_ms = 1e3 / static_cast<double>(sysconf(_SC_CLK_TCK));
  stats.machine_busy_ms = (user + nice + system + irq + softirq) * tick_ms;
  stats.stolen_ms = steal * tick_ms;
}

double ThrottledMs() {
  double ms = 0;
  for (const std::filesystem::path& cgroup : CpuCgroups()) {
    std::ifstream file(cgroup / "cpu.stat");
    double value = 0;
    for (std::string key; file >> key >> value;) {
      if (key == "throttled_usec") ms += value / 1e3;
      if (key == "throttled_time") ms += value / 1e6;  // Version 1 counts nanoseconds.
    }
  }
  return ms;
}

// Every system takes a core away now and then, for a moment.
bool IsSignificant(double lost_ms, double of_ms, double least_ms = 2) {
  constexpr double kToleratedShare = 0.1;
  return lost_ms >= least_ms && lost_ms > kToleratedShare * of_ms;
}

std::optional<std::string> CauseOfContention(const SchedulerStats& stats, int threads) {
  if (stats.cores > 0 && threads > stats.cores) {
    return fmt::format("{} threads share {} core{}", threads, stats.cores,
                       stats.cores == 1 ? "" : "s");
  }
  if (IsSignificant(stats.throttled_ms, stats.wall_ms))
    return fmt::format("its cgroup's quota held it back for {:.0f} ms", stats.throttled_ms);

  // Waking a thread on an idle core counts as waiting too.
  constexpr double kWakeUpMs = 0.05;
  const double wanted_ms = stats.running_ms + stats.waiting_ms;
  if (IsSignificant(stats.waiting_ms - kWakeUpMs * static_cast<double>(stats.timeslices),
                    wanted_ms)) {
    return fmt::format("its threads waited for a core {:.0f}% of the time",
                       100 * stats.waiting_ms / wanted_ms);
  }
  constexpr double kThreeTicksMs = 30;  // Steal is counted in ticks.
  const double machine_ms = stats.machine_busy_ms + stats.stolen_ms;
  if (IsSignificant(stats.stolen_ms, machine_ms, kThreeTicksMs))
    return fmt::format("the hypervisor took {:.0f}% of the CPU time",
                       100 * stats.stolen_ms / machine_ms);

  // A thread that never slept was ready to run all the time.
  if (stats.caller_sleeps == 0 && stats.caller_preemptions > 0 &&
      IsSignificant(stats.wall_ms - stats.caller_ms, stats.wall_ms)) {
    return fmt::format("its main thread was preempted {:.0f}% of the time",
                       100 * (1 - stats.caller_ms / stats.wall_ms));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> ContentionWarning(const SchedulerStats& stats, int threads) {
  const std::optional<std::string> cause = CauseOfContention(stats, threads);
  return cause ? std::optional("the run did not have the cores to itself: " + *cause)
               : std::nullopt;
}

// The files are read outside the time that the caller's readings span.
ContentionMonitor::ContentionMonitor() {
  start_.throttled_ms = ThrottledMs();
  ReadMachineTimes(start_);
  threads_ = ReadThreads();
  ReadCallerTimes(start_);
  stopwatch_.Lap();
}

SchedulerStats ContentionMonitor::Stats() const {
  SchedulerStats stats = {.wall_ms = stopwatch_.Elapsed()};
  ReadCallerTimes(stats);
  stats.caller_ms -= start_.caller_ms;
  stats.caller_preemptions -= start_.caller_preemptions;
  stats.caller_sleeps -= start_.caller_sleeps;

  cpu_set_t usable = {};
  for (const auto& [id, now] : ReadThreads()) {
    const auto earlier = threads_.find(id);
    const ThreadTimes before = earlier != threads_.end() ? earlier->second : ThreadTimes();
    stats.running_ms += NanosecondsToMs(now.running_ns - before.running_ns);
    stats.waiting_ms += NanosecondsToMs(now.waiting_ns - before.waiting_ns);
    stats.timeslices += now.timeslices - before.timeslices;
    cpu_set_t own = {};
    if (sched_getaffinity(id, sizeof(own), &own) == 0) CPU_OR(&usable, &usable, &own);
  }
  stats.cores = CPU_COUNT(&usable);

  ReadMachineTimes(stats);
  stats.machine_busy_ms -= start_.machine_busy_ms;
  stats.stolen_ms -= start_.stolen_ms;
  stats.throttled_ms = ThrottledMs() - start_.throttled_ms;
  return stats;
}

std::map<int, ContentionMonitor::ThreadTimes> ContentionMonitor::ReadThreads() {
  std::map<int, ThreadTimes> threads;
  std::error_code error;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", error)) {
    ThreadTimes& times = threads[std::stoi(task.path().filename().string())];
    std::ifstream(task.path() / "schedstat") >> times.running_ns >> times.waiting_ns >>
        times.timeslices;
  }
  return threads;
}

}  // namespace doppio::internal
