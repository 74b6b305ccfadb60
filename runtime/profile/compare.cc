#include "doppio/runtime/profile/compare.h"

#include <cmath>
#include <map>
#include <set>

#include "doppio/base/log.h"
#include "doppio/base/text.h"
#include "doppio/runtime/profile/calibration.h"
#include "doppio/runtime/profile/match_operators.h"
#include "doppio/runtime/profile/report.h"
#include "doppio/runtime/profile/timing.h"

namespace doppio {
namespace internal {
namespace {

// Neighbouring runs are correlated, so they count as at most this many independent samples.
constexpr int64_t kBlocks = 20;
constexpr int64_t kMinRuns = 6;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The sign test: the median lies between this rank from either end of `count` sorted values, with a
// confidence of 95% or more.
int64_t RankOfBound(int64_t count) {
  double term = std::ldexp(1.0, static_cast<int>(-count));
  int64_t rank = 0;
  for (double tail = term;; tail += term, ++rank) {
    term *= static_cast<double>(count - rank) / static_cast<double>(rank + 1);
    if (tail + term > 0.025) return rank;
  }
}

// The standard error of the median's logarithm, for times that are about normally distributed.
double StandardError(const Timing& timing) {
  constexpr double kPerQuartileRange = 1.253 / 1.349;
  return kPerQuartileRange * (timing.p75 - timing.p25) / timing.median /
         std::sqrt(static_cast<double>(std::min(timing.runs, kBlocks)));
}

// Release 0.1.0 stored "Intel(R) Xeon(R) CPU @ 2.20GHz" where cpuinfo says "Intel Xeon".
bool IsSameCpu(const std::string& name, const std::string& stored) {
  const auto stored_has = [&](const std::string& word) { return stored.find(word) != stored.npos; };
  const bool is_brand_string = stored_has("(R)") || stored_has("Processor") || stored_has(" with ");
  return name == stored ||
         (is_brand_string && std::ranges::all_of(SplitList(name, ' '), stored_has));
}

// How much the machine's speed may have differed: the change in its measured peak, plus a margin.
double DriftBetween(const Profile& a, const Profile& b) {
  constexpr double kMargin = 0.02;
  if (a.limits.empty() || b.limits.empty() || !IsSameCpu(a.cpu, b.cpu) || a.threads != b.threads ||
      a.limits[0].device != b.limits[0].device)
    return kMargin;
  return kMargin + std::abs(std::log(a.limits[0].flops_per_second / b.limits[0].flops_per_second));
}

std::string MachineOf(const Profile& profile) {
  std::vector<std::string> parts = profile.gpus;
  parts.insert(parts.end(), {profile.cpu, profile.simd});
  return Printable(Join(parts, ", "));
}

template <class T>
std::string DifferenceText(std::string_view what, const T& here, const T& there) {
  return fmt::format("{} is {} here and {} there", what, here, there);
}

std::string KeptText(const Profile& profile) {
  const std::set<std::string> kept(profile.keep_float32.begin(), profile.keep_float32.end());
  if (kept.empty()) return "empty";
  return fmt::format("'{}'", Printable(Join(std::vector(kept.begin(), kept.end()), ",")));
}

// The net's inputs, and the blobs that it fills itself.
std::map<std::string, TensorSpec> SpecsByName(const Profile& profile) {
  std::map<std::string, TensorSpec> specs;
  // Without the layout, which JSON does not keep. How weights are packed is the kernels' choice.
  const auto add = [&](const OperatorProfile::Blob& blob) {
    if (blob.name.find("/packed") != std::string::npos) return;
    specs.try_emplace(blob.name, blob.spec.dtype, blob.spec.shape);
  };
  for (const OperatorProfile::Blob& blob : profile.inputs) add(blob);
  for (const OperatorProfile& op : profile.operators) {
    if (!op.inputs.empty()) continue;
    for (const OperatorProfile::Blob& blob : op.outputs) add(blob);
  }
  return specs;
}

// Someone who forces a comparison across machines or thread counts wants to see their effect.
bool HaveLikeCalibrations(const Profile& a, const Profile& b) {
  return a.calibration && b.calibration && a.calibration->version == b.calibration->version &&
         a.cpu == b.cpu && a.simd == b.simd && a.threads == b.threads;
}

Change WithoutDrift(Change change, double drift) {
  for (double* ratio : {&change.ratio, &change.low, &change.high}) *ratio /= drift;
  return change;
}

Comparison CompareCalibrated(const Profile& profile, const Profile& baseline) {
  const auto [alone, drift, memory_share] =
      CompareCalibrations(*profile.calibration, *baseline.calibration);
  Comparison comparison = {.against = baseline.net, .latency = alone, .one_thread = true};
  // One thread shows nothing of how well the work is shared out. The clock does, if both sides had
  // their cores, but the probes have seen only one of those cores. Whether the cores share a cache
  // can change from one process to the next, and halve the time of a net that waits for memory.
  if (profile.threads > 1 && !profile.contended && !baseline.contended) {
    const double margin = DriftMargin(drift) + 0.1 + memory_share;
    const Change together =
        WithoutDrift(UnpairedChange(profile.latency, baseline.latency, margin), drift);
    comparison.one_thread = together.low <= alone.high && alone.low <= together.high;
    if (!comparison.one_thread) comparison.latency = together;
  }
  Change& whole = comparison.latency;
  whole.before_ms = baseline.latency.median;
  whole.after_ms = profile.latency.median;
  comparison.drift = whole.after_ms / whole.before_ms / whole.ratio;

  // Short operators escape the interruptions that a whole run meets, so they drift by less.
  const double sums = OperatorsMs(profile) / OperatorsMs(baseline);
  const double of_operators = std::isnormal(sums) && sums > 0 ? sums / whole.ratio : 1;
  // What the probes do not confirm of that may be a real change in only some of them.
  const double margin = DriftMargin(drift) + std::abs(std::log(of_operators / drift));
  comparison.operators =
      MatchOperators(profile, baseline, [&](const auto& after, const auto& before) {
        return WithoutDrift(UnpairedChange(after.time, before.time, margin), of_operators);
      });
  return comparison;
}

}  // namespace

std::string Mismatch(const Profile& profile, const Profile& baseline) {
  if (!IsSameCpu(profile.cpu, baseline.cpu) || profile.simd != baseline.simd ||
      profile.gpus != baseline.gpus)
    return DifferenceText("the machine", MachineOf(profile), MachineOf(baseline));
  if (profile.threads != baseline.threads)
    return DifferenceText("the thread count", profile.threads, baseline.threads);
  if (profile.precision != baseline.precision)
    return DifferenceText("the precision", profile.precision, Printable(baseline.precision));
  if (KeptText(profile) != KeptText(baseline))
    return DifferenceText("keep_float32", KeptText(profile), KeptText(baseline));
  const std::map<std::string, TensorSpec> others = SpecsByName(baseline);
  bool any_in_common = false;
  for (const auto& [name, spec] : SpecsByName(profile)) {
    const auto other = others.find(name);
    if (other == others.end()) continue;
    if (other->second != spec)
      return DifferenceText(fmt::format("'{}'", Printable(name)), spec, other->second);
    any_in_common = true;
  }
  // The first input is the data, whatever its name.
  if (!profile.inputs.empty() && !baseline.inputs.empty() &&
      !others.contains(profile.inputs[0].name) && profile.inputs[0].spec != baseline.inputs[0].spec)
    return DifferenceText("the first input", profile.inputs[0].spec, baseline.inputs[0].spec);
  if (!any_in_common && profile.batch != baseline.batch)
    return DifferenceText("the batch", profile.batch, baseline.batch);
  return "";
}

Change PairedChange(std::span<const double> after, std::span<const double> before) {
  const auto median = [](std::span<const double> part) {
    return Summarize({part.begin(), part.end()}).median;
  };
  const int64_t runs = std::min(std::ssize(after), std::ssize(before));
  const int64_t blocks = std::min(runs, kBlocks);
  std::vector<double> ratios(blocks);
  for (int64_t i = 0; i < blocks; ++i) {
    const int64_t first = runs * i / blocks;
    const int64_t count = runs * (i + 1) / blocks - first;
    ratios[i] = median(after.subspan(first, count)) / median(before.subspan(first, count));
  }
  std::ranges::sort(ratios);
  Change change = {median(before), median(after), median(ratios), 0, kInfinity};
  if (runs < kMinRuns) return change;
  const int64_t rank = RankOfBound(blocks);
  change.low = ratios[rank];
  change.high = ratios[blocks - 1 - rank];
  return change;
}

Change UnpairedChange(const Timing& after, const Timing& before, double drift) {
  Change change = {before.median, after.median, after.median / before.median, 0, kInfinity};
  if (std::min(after.runs, before.runs) < kMinRuns) return change;
  constexpr double kStandardErrors = 2.1;  // Student's t, for as many values as there are blocks.
  const double factor =
      std::exp(kStandardErrors * std::hypot(StandardError(after), StandardError(before)) + drift);
  change.low = change.ratio / factor;
  change.high = change.ratio * factor;
  return change;
}

Comparison CompareInterleaved(const Profile& profile, const Profile& other) {
  return {other.net, true, PairedChange(profile.samples, other.samples),
          MatchOperators(profile, other, [](const auto& after, const auto& before) {
            return PairedChange(after.samples, before.samples);
          })};
}

}  // namespace internal

Comparison Compare(const Profile& profile, const Profile& baseline, bool force) {
  using namespace internal;
  Require(profile.latency.median > 0 && baseline.latency.median > 0,
          "a profile with no times cannot be compared");
  const std::string mismatch = Mismatch(profile, baseline);
  Require(force || mismatch.empty(), "cannot compare with the baseline unless forced: {}",
          mismatch);
  if (HaveLikeCalibrations(profile, baseline)) return CompareCalibrated(profile, baseline);
  if (baseline.contended)
    Warn("the baseline did not have the cores to itself, so its times may hide a slowdown");
  const double drift = DriftBetween(profile, baseline);
  const auto change_of = [&](const OperatorProfile& after, const OperatorProfile& before) {
    return UnpairedChange(after.time, before.time, drift);
  };
  Comparison comparison = {baseline.net, false,
                           UnpairedChange(profile.latency, baseline.latency, drift),
                           MatchOperators(profile, baseline, change_of)};
  if (profile.contended || baseline.contended) {
    comparison.doubt = fmt::format(
        "{} did not have the cores to itself, and the two have no calibration in common",
        baseline.contended ? "The baseline" : "This run");
  }
  return comparison;
}

}  // namespace doppio
