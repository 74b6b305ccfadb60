#include "doppio/runtime/profile/calibration.h"

#include <sys/resource.h>

#include <cmath>
#include <ctime>

#include "doppio/runtime/cpu/thread_pool.h"
#include "doppio/runtime/profile/compare.h"
#include "doppio/runtime/profile/probes.h"
#include "doppio/runtime/profile/timing.h"

namespace doppio::internal {
namespace {

// Long enough for a net to win back the caches from the probes.
constexpr double kRoundMs = 15;
constexpr size_t kFewestRounds = 8;
constexpr size_t kMostRounds = 1000;

// The memory probes have these sizes, times powers of 4. Which cache holds a net, and what the
// neighbours leave of that cache, shows only in a probe of about the net's size.
constexpr size_t kSmallestMemoryProbe = 192 << 10;
constexpr size_t kLargestMemoryProbe = 192 << 20;

double ThreadCpuMs() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return 1e3 * static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e6;
}

int64_t ThreadSleeps() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

// The first tries wake the vector units and fill the caches.
double BestMs(int tries, const std::function<void()>& work) {
  double best = SingleThreadMs(work);
  while (--tries > 0) best = std::min(best, SingleThreadMs(work));
  return best;
}

double MemoryProbeMs(float* data, size_t bytes) {
  const size_t passes = std::max<size_t>((3 << 20) / bytes, 1);
  // A cache takes some passes to settle on the part that it keeps, as it does for the net.
  const double ms = BestMs(bytes < kLargestMemoryProbe ? 6 : 2, [&] {
    for (size_t pass = 0; pass < passes; ++pass) RunMemoryProbe(data, bytes);
  });
  return ms / static_cast<double>(passes);
}

// Those within a factor of 3, so that a net which has grown by half still has its nearest one.
std::vector<Calibration::MemoryProbe> MemoryProbesFor(size_t footprint) {
  footprint = std::clamp(footprint, kSmallestMemoryProbe, kLargestMemoryProbe);
  std::vector<Calibration::MemoryProbe> probes;
  for (size_t bytes = kSmallestMemoryProbe; bytes <= 3 * footprint; bytes *= 4) {
    if (3 * bytes >= footprint) probes.push_back({bytes, {}});
  }
  return probes;
}

void CheckCalibration(const Calibration& calibration) {
  const auto check = [&](const std::vector<double>& times) {
    Require(!times.empty() && times.size() == calibration.net_ms.size() &&
                std::ranges::all_of(times, [](double ms) { return ms > 1e-9 && ms < 1e12; }),
            "a calibration must have a positive time for each round, of the net and of each probe");
  };
  check(calibration.net_ms);
  check(calibration.scalar_ms);
  check(calibration.arithmetic_ms);
  for (const Calibration::MemoryProbe& probe : calibration.memory) check(probe.ms);
}

// A probe's times on both sides, and the share of the net's time that is like that probe.
struct ProbeShare {
  const std::vector<double>* after;
  const std::vector<double>* before;
  double share;
};

struct ProbeShares {
  ProbeShare memory;
  ProbeShare arithmetic;
  ProbeShare scalar;
};

// How much of the baseline's time its bytes and its FLOPs would take at the probes' rates. The rest
// counts as scalar code.
ProbeShares SharesOf(const Calibration& after, const Calibration& before) {
  const double net_ms = Summarize(before.net_ms).median;
  const auto share_of = [&](double work, double probe_work, const std::vector<double>& probe_ms) {
    const double share = work / probe_work * Summarize(probe_ms).median / net_ms;
    return share > 0 ? std::min(share, 1.0) : 0;
  };
  ProbeShare memory = {&after.scalar_ms, &before.scalar_ms, 0};  // If no size is on both sides.
  double nearest = INFINITY;
  for (const auto& [bytes, ms] : before.memory) {
    const auto same = std::ranges::find(after.memory, bytes, &Calibration::MemoryProbe::bytes);
    const auto size = static_cast<double>(bytes);
    const double distance = std::abs(std::log(size / (static_cast<double>(before.footprint) + 1)));
    if (same == after.memory.end() || distance >= nearest) continue;
    nearest = distance;
    memory = {&same->ms, &ms, share_of(before.net_bytes, size, ms)};
  }
  const double rest = 1 - memory.share;
  const double arithmetic =
      std::min(share_of(before.net_flops, before.arithmetic_flops, before.arithmetic_ms), rest);
  return {memory,
          {&after.arithmetic_ms, &before.arithmetic_ms, arithmetic},
          {&after.scalar_ms, &before.scalar_ms, rest - arithmetic}};
}

}  // namespace

double SingleThreadMs(const std::function<void()>& work) {
  const ScopedNoHelpers alone;
  const int64_t sleeps = ThreadSleeps();
  const double cpu_start = ThreadCpuMs();
  const Stopwatch stopwatch;
  work();
  // Reading the CPU time is slow, so a short run is timed better by the clock.
  const double clock_ms = stopwatch.Elapsed();
  const double cpu_ms = ThreadCpuMs() - cpu_start;
  constexpr double kNanosecond = 1e-6;
  const bool by_clock = cpu_ms <= 0 || ThreadSleeps() > sleeps;
  return std::max(by_clock ? clock_ms : std::min(clock_ms, cpu_ms), kNanosecond);
}

bool IsCheapToCalibrate(const Profile& profile) try {
  const size_t footprint = profile.memory.weights + profile.memory.activations;
  RequireWithinMemoryCap(MemoryProbesFor(footprint).back().bytes, CurrentMemoryUse().bytes);
  return profile.latency.min * profile.threads * kFewestRounds <= 10'000;
} catch (const Error&) {
  return false;
}

Calibration Calibrate(size_t footprint, double duration_ms,
                      const std::function<double()>& time_run) {
  Calibration calibration = {
      .version = kProbesVersion, .footprint = footprint, .memory = MemoryProbesFor(footprint)};
  static_assert(kSmallestMemoryProbe >= kProbeBytes);
  const size_t bytes = calibration.memory.back().bytes;
  Memory block;
  block.Reserve(bytes);
  auto* const data = reinterpret_cast<float*>(block.data());
  std::fill_n(data, bytes / sizeof(float), 1.0F);

  const Stopwatch all;
  for (size_t rounds = 0;
       rounds < kFewestRounds || (rounds < kMostRounds && all.Elapsed() < duration_ms); ++rounds) {
    for (auto& [size, ms] : calibration.memory) ms.push_back(MemoryProbeMs(data, size));
    calibration.scalar_ms.push_back(BestMs(3, [&] { RunScalarProbe(data); }));
    calibration.arithmetic_ms.push_back(
        BestMs(8, [&] { calibration.arithmetic_flops = RunArithmeticProbe(data); }));
    // A round that loses the core goes on for longer, but not for ever if the runs pause.
    std::vector<double> runs;
    double spent_ms = 0;
    const Stopwatch round;
    do {
      spent_ms += runs.emplace_back(time_run());
    } while (spent_ms < kRoundMs && round.Elapsed() < 3 * kRoundMs);
    // Noise only adds time, and the first runs meet cold caches.
    calibration.net_ms.push_back(Summarize(std::move(runs)).p25);
  }
  return calibration;
}

double DriftMargin(double drift) {
  // No net follows the probes exactly, and it strays further the further they move.
  return 0.02 + 0.15 * std::abs(std::log(drift));
}

CalibratedChange CompareCalibrations(const Calibration& after, const Calibration& before) {
  CheckCalibration(after);
  CheckCalibration(before);
  // How many times as slow the machine was in each round as in the baseline's usual one.
  std::vector<double> after_drifts(after.net_ms.size());
  std::vector<double> before_drifts(before.net_ms.size());
  const ProbeShares shares = SharesOf(after, before);
  for (const ProbeShare& probe : {shares.memory, shares.arithmetic, shares.scalar}) {
    const double weight = probe.share / Summarize(*probe.before).median;
    for (size_t i = 0; i < after_drifts.size(); ++i) after_drifts[i] += weight * (*probe.after)[i];
    for (size_t i = 0; i < before_drifts.size(); ++i)
      before_drifts[i] += weight * (*probe.before)[i];
  }
  const auto steadied = [](std::vector<double> times, const std::vector<double>& drifts) {
    std::ranges::transform(times, drifts, times.begin(), std::divides());
    return Summarize(std::move(times));
  };
  const double drift = Summarize(after_drifts).median / Summarize(before_drifts).median;
  return {UnpairedChange(steadied(after.net_ms, after_drifts),
                         steadied(before.net_ms, before_drifts), DriftMargin(drift)),
          drift, shares.memory.share};
}

}  // namespace doppio::internal
