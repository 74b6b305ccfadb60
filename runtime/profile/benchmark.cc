#include "doppio/runtime/profile/benchmark.h"

#include "doppio/runtime/profile/calibration.h"
#include "doppio/runtime/profile/compare.h"
#include "doppio/runtime/profile/contention.h"
#include "doppio/runtime/profile/describe.h"
#include "doppio/runtime/profile/live_bytes.h"
#include "doppio/runtime/profile/nested_profile.h"
#include "doppio/runtime/profile/timing.h"

namespace doppio::internal {
namespace {

using Phase = BenchmarkOptions::Phase;

constexpr double kWarmupMs = 100;
constexpr double kMeasureMs = 1000;
// Bounds the memory that the operators' samples take.
constexpr size_t kMaxSamples = 4 << 20;
// Few enough that they hardly count in the peak memory of the process.
constexpr size_t kMaxLatencies = 1 << 17;

double MeasureMs(const BenchmarkOptions& options, int nets) {
  return options.seconds ? 1e3 * *options.seconds : nets * kMeasureMs;
}

// While it lives, each step's kernel adds to its element of `stats`.
class ScopedSparsityStats {
 public:
  ScopedSparsityStats(Net& net, std::span<SparsityStats> stats) : steps_(net.steps()) {
    for (size_t i = 0; i < stats.size(); ++i) steps_[i].ReportTo(&stats[i]);
  }
  ScopedSparsityStats(const ScopedSparsityStats&) = delete;
  ScopedSparsityStats& operator=(const ScopedSparsityStats&) = delete;
  ~ScopedSparsityStats() {
    for (Step& step : steps_) step.ReportTo(nullptr);
  }

 private:
  std::span<Step> steps_;
};

// Repeats runs of a net, each from the same inputs.
class Measurement {
 public:
  explicit Measurement(const BenchmarkTarget& target)
      : net_(target.net),
        options_(target.options),
        outputs_(target.outputs),
        prepare_run_(target.prepare_run) {
    Require(options_.warmup.value_or(0) >= 0, "the number of warm-up runs must not be negative");
    Require(options_.iterations.value_or(1) >= 1, "the number of iterations must be at least 1");
    for (const Blob* blob : net_.overwritten_inputs()) originals_.push_back(blob->tensor());
    for (size_t i = 0; i < net_.steps().size(); ++i) trains_ |= net_.IsGradient(i);
    if (options_.per_operator) sparsity_.resize(net_.steps().size());
  }

  int64_t runs() const { return runs_; }

  // Returns the time of the last run.
  double WarmUp() {
    const bool first = !net_.has_run();
    const Stopwatch stopwatch;
    double ms = RunUntimed();
    if (first) first_run_ms_ = ms;
    while (options_.warmup ? warmups_ < *options_.warmup : stopwatch.Elapsed() < kWarmupMs)
      ms = RunUntimed();
    return ms;
  }

  // Counting the support takes time, so only these runs do it.
  double RunUntimed() {
    return Run(Phase::kWarmup, warmups_++, [&] {
      const ScopedSparsityStats counting(net_, sparsity_);
      net_.Run();
    });
  }

  // One run without clocks and one with, so that the machine's drift is the same in both.
  void Measure() {
    Keep(RunWhole());
    const size_t steps = net_.steps().size();
    if (!options_.per_operator || steps == 0 ||
        (!times_.empty() && times_.size() + steps > kMaxSamples))
      return;
    times_.resize(times_.size() + steps);
    profiled_.push_back(Run(Phase::kOperators, std::ssize(profiled_),
                            [&] { nested_.RunTimed(std::span(times_).last(steps)); }));
  }

  Profile Finish(const SchedulerStats& stats, int other_threads = 0) {
    Profile profile = Describe(net_, std::move(latencies_), times_);
    profile.latency.runs = runs_;
    profile.latency.max = longest_ms_;
    profile.first_run_ms = first_run_ms_;
    const std::vector<size_t> live_bytes = LiveBytes(net_, outputs_);
    for (size_t i = 0; i < profile.operators.size(); ++i) {
      AddSparsity(sparsity_[i], profile.operators[i]);
      profile.operators[i].live_bytes = live_bytes[i];
    }
    nested_.AddTo(profile);
    if (!profiled_.empty()) profile.profiled_latency = Summarize(std::move(profiled_));
    const auto warning = ContentionWarning(stats, std::max(profile.threads, other_threads));
    profile.contended = warning.has_value();
    profile.warning = warning.value_or(profile.warning);
    return profile;
  }

  // It comes after the timed runs, so that the probes do not disturb them.
  Calibration MeasureCalibration(const Footprint& memory) {
    int64_t number = 0;
    const double ms = 0.8 * MeasureMs(options_, 1);
    Calibration calibration = Calibrate(memory.weights + memory.activations, ms, [&] {
      BeforeRun(Phase::kCalibration, number++);
      return SingleThreadMs([&] { net_.Run(); });
    });
    for (size_t i = 0; i < net_.steps().size(); ++i) {
      const OperatorProfile op = DescribeStep(net_, i, {});
      calibration.net_flops += op.flops - op.saved_flops;
      calibration.net_bytes += op.bytes;
    }
    return calibration;
  }

 private:
  // A time does not bound the number of runs. So whenever the list is full, every other one goes.
  void Keep(double ms) {
    if (runs_++ % stride_ == 0) latencies_.push_back(ms);
    longest_ms_ = std::max(longest_ms_, ms);
    if (options_.iterations || latencies_.size() < kMaxLatencies) return;
    for (size_t i = 0; i < kMaxLatencies / 2; ++i) latencies_[i] = latencies_[2 * i];
    latencies_.resize(kMaxLatencies / 2);
    stride_ *= 2;
  }

  void AddSparsity(const SparsityStats& stats, OperatorProfile& op) const {
    if (stats.rows == 0) return;
    op.mean_support = static_cast<double>(stats.support) / static_cast<double>(stats.rows);
    op.flops += stats.flops / static_cast<double>(warmups_);
  }

  void BeforeRun(Phase phase, int64_t number) {
    // Inputs that are overwritten again and again decay into denormals, which are slow.
    for (size_t i = 0; i < originals_.size(); ++i) {
      Blob& blob = *net_.overwritten_inputs()[i];
      const Device device = blob.tensor().device();
      if (originals_[i].device() != device) originals_[i] = originals_[i].To(device);
      blob.Assign(originals_[i]);
    }
    // Real training changes the weights at every step, and pays for packing them.
    if (trains_) {
      for (Step& step : net_.steps()) step.ForgetPacked();
    }
    if (options_.before_run) options_.before_run(phase, number);
  }

  double RunWhole() {
    if (!prepare_run_) return Run(Phase::kNet, runs(), [&] { net_.Run(); });
    BeforeRun(Phase::kNet, runs());
    const std::function<void()> run = prepare_run_();
    const Stopwatch stopwatch;
    run();
    return stopwatch.Elapsed();
  }

  template <class Action>
  double Run(Phase phase, int64_t number, const Action& action) {
    BeforeRun(phase, number);
    const Stopwatch stopwatch;
    action();
    return stopwatch.Elapsed();
  }

  Net& net_;
  const BenchmarkOptions& options_;
  std::span<const std::string> outputs_;
  std::function<std::function<void()>()> prepare_run_;
  NestedProfile nested_{net_};
  std::vector<Tensor> originals_;
  bool trains_ = false;
  int64_t warmups_ = 0;
  int64_t runs_ = 0;
  int64_t stride_ = 1;
  double longest_ms_ = 0;
  std::optional<double> first_run_ms_;
  std::vector<double> latencies_;
  std::vector<double> profiled_;
  std::vector<StepTime> times_;
  std::vector<SparsityStats> sparsity_;  // Of each step, summed over the warm-up runs.
};

}  // namespace

Profile Benchmark(const BenchmarkTarget& target) {
  Measurement measurement(target);
  measurement.WarmUp();
  const std::optional<int64_t> count = target.options.iterations;
  const ContentionMonitor monitor;
  const Stopwatch stopwatch;
  do {
    measurement.Measure();
  } while (count ? measurement.runs() < *count
                 : stopwatch.Elapsed() < MeasureMs(target.options, 1));
  Profile profile = measurement.Finish(monitor.Stats());
  if (profile.gpus.empty() &&
      target.options.calibrate.value_or(!count && IsCheapToCalibrate(profile)))
    profile.calibration = measurement.MeasureCalibration(profile.memory);
  return profile;
}

ProfilePair BenchmarkAgainst(const BenchmarkTarget& target, const BenchmarkTarget& other) {
  constexpr double kTurnMs = 2;
  // A run longer than this has hardly anything left to gain from warm caches.
  constexpr double kColdMs = 50;
  constexpr int64_t kFewestRuns = 12;
  std::array sides = {Measurement(target), Measurement(other)};
  const double run_ms = std::max(sides[0].WarmUp(), sides[1].WarmUp());
  const std::optional<int64_t> count = target.options.iterations;
  const auto turn = static_cast<int64_t>(std::clamp(kTurnMs / run_ms, 1.0, 1000.0));

  const ContentionMonitor monitor;
  const Stopwatch stopwatch;
  for (int round = 0;
       count ? sides[0].runs() < *count
             : sides[0].runs() < kFewestRuns || stopwatch.Elapsed() < MeasureMs(target.options, 2);
       ++round) {
    const int64_t runs = count ? std::min(turn, *count - sides[0].runs()) : turn;
    for (const int i : {round % 2, 1 - round % 2}) {
      if (run_ms < kColdMs) sides[i].RunUntimed();  // The other has had the caches.
      for (int64_t run = 0; run < runs; ++run) sides[i].Measure();
    }
  }
  const SchedulerStats stats = monitor.Stats();
  Profile baseline = sides[1].Finish(stats);
  Profile profile = sides[0].Finish(stats, baseline.threads);
  profile.comparison = CompareInterleaved(profile, baseline);
  return {std::move(profile), std::move(baseline)};
}

}  // namespace doppio::internal
