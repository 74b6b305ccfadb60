#include "doppio/benchmarks/benchmark_net/between_runs.h"

#include <unistd.h>

#include <thread>

#include "doppio/runtime/cpu/threads.h"

namespace doppio::benchmark_net {
namespace {

using Phase = BenchmarkOptions::Phase;

void Pause(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

// Twice the last-level cache, where the system knows its size.
size_t WipeBytes() { return 2 * std::max<int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE), 32 << 20); }

}  // namespace

BetweenRuns::BetweenRuns(const Settings& settings, const std::vector<Input>& inputs,
                         Workspace& workspace)
    : settings_(settings),
      inputs_(inputs),
      workspace_(workspace),
      wipe_buffer_(settings.wipe_cache ? WipeBytes() / sizeof(uint64_t) : 0) {}

void BetweenRuns::BeforeRun(Phase phase, int64_t run) {
  // A sweep shows its own progress.
  if (!settings_.is_sweep_point && phase != Phase::kOperators) ShowProgress(phase, run);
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
  if (run == 0) in_phase_.Lap();
  if (!progress_.IsDue(/*new_stage=*/run == 0)) return;
  const bool warmup = phase == Phase::kWarmup;
  if (phase == Phase::kCalibration) return progress_.Show("calibrating");
  std::string text = fmt::format("{}: run {}", warmup ? "warming up" : "timing", run + 1);
  if (const auto total = warmup ? settings_.warmup : settings_.iterations; total > 0) {
    text += fmt::format(" of {}", *total);
  } else if (!warmup && settings_.seconds) {
    text += fmt::format(", {:.0f} of {:g} s", in_phase_.Elapsed() / 1e3, *settings_.seconds);
  }
  progress_.Show(text);
}

void BetweenRuns::ShowLayer(size_t done, size_t layers) {
  if (progress_.IsDue(/*new_stage=*/true))
    progress_.Show(fmt::format("measuring the error of layer {} of {}", done + 1, layers));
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
