#include "doppio/benchmarks/benchmark_net/between_runs.h"

#include <unistd.h>

#include <cstdio>
#include <thread>

#include "doppio/runtime/cpu/threads.h"

namespace doppio::benchmark_net {
namespace {

using Phase = BenchmarkOptions::Phase;

constexpr const char* kClearLine = "\r\x1b[K";

void Pause(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

// Twice the last-level cache, where the system knows its size.
size_t WipeBytes() { return 2 * std::max<int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE), 32 << 20); }

}  // namespace

BetweenRuns::BetweenRuns(const Settings& settings, const std::vector<Input>& inputs,
                         Workspace& workspace)
    : settings_(settings),
      inputs_(inputs),
      workspace_(workspace),
      on_terminal_(isatty(STDERR_FILENO) == 1),
      wipe_buffer_(settings.wipe_cache ? WipeBytes() / sizeof(uint64_t) : 0) {}

void BetweenRuns::HideProgress() {
  if (std::exchange(progress_shown_, false)) std::fputs(kClearLine, stderr);
}

void BetweenRuns::BeforeRun(Phase phase, int64_t run) {
  if (on_terminal_ && phase != Phase::kOperators) ShowProgress(phase, run);
  for (const Input& input : inputs_) {
    if (input.tensors.size() > 1)
      workspace_.FeedBlob(input.name, input.tensors[run % input.tensors.size()]);
  }
  if (phase == Phase::kWarmup) {
    if (run == 0) Pause(settings_.pauses.before_run);
    return;
  }
  if (run > 0) Pause(settings_.pauses.between_iterations);
  if (run == 0 && phase == Phase::kOperators) Pause(settings_.pauses.before_operators);
  if (settings_.wipe_cache) WipeCaches();
}

// A phase is announced as it starts, because its first run may be a long one.
void BetweenRuns::ShowProgress(Phase phase, int64_t run) {
  constexpr double kIntervalMs = 250;
  if (run > 0 && since_progress_.Elapsed() < kIntervalMs) return;
  since_progress_.Lap();
  progress_shown_ = true;
  const bool warmup = phase == Phase::kWarmup;
  const std::optional<int64_t> total = warmup ? settings_.warmup : settings_.iterations;
  fmt::print(stderr, "{}{}: run {}{}", kClearLine, warmup ? "warming up" : "timing", run + 1,
             total > 0 ? fmt::format(" of {}", *total) : "");
}

void BetweenRuns::ShowLayer(size_t done, size_t layers) {
  if (!on_terminal_) return;
  progress_shown_ = true;
  fmt::print(stderr, "{}measuring the error of layer {} of {}", kClearLine, done + 1, layers);
}

// On every thread, since each core has caches of its own.
void BetweenRuns::WipeCaches() {
  const internal::ScopedThreads threads(settings_.threads);
  ParallelFor(std::ssize(wipe_buffer_), 1, [&](Share share) {
    constexpr int64_t kPerLine = internal::kAlignment / sizeof(uint64_t);
    for (int64_t i = share.begin; i < share.end; i += kPerLine) ++wipe_buffer_[i];
  });
}

}  // namespace doppio::benchmark_net
