#include "doppio/runtime/profile/compare.h"

#include <cmath>
#include <deque>
#include <map>

#include "doppio/runtime/profile/timing.h"

namespace doppio {
namespace internal {
namespace {

// Neighbouring runs are alike, so however many there are, they count as at most this many.
constexpr int64_t kBlocks = 20;
constexpr int64_t kFewestRuns = 6;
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

// Of the logarithm of the median, for times that are about normal.
double StandardError(const Timing& timing) {
  constexpr double kPerQuartileRange = 1.253 / 1.349;
  return kPerQuartileRange * (timing.p75 - timing.p25) / timing.median /
         std::sqrt(static_cast<double>(std::min(timing.runs, kBlocks)));
}

using ChangeOf = std::function<Change(const OperatorProfile& after, const OperatorProfile& before)>;

// By name and type, in order. A fused step goes by its first operator.
std::vector<Comparison::Operator> Matched(const Profile& profile, const Profile& other,
                                          const ChangeOf& change_of) {
  const auto key = [](const OperatorProfile& op) {
    return std::pair(op.name, op.type.substr(0, op.type.find('+')));
  };
  std::map<std::pair<std::string, std::string>, std::deque<size_t>> waiting;
  for (size_t i = 0; i < other.operators.size(); ++i) waiting[key(other.operators[i])].push_back(i);

  std::vector<Comparison::Operator> rows;
  std::vector<bool> taken(other.operators.size());
  for (const OperatorProfile& op : profile.operators) {
    Change& change =
        rows.emplace_back(Comparison::Operator{op.type, op.name, {0, op.time.median}}).change;
    std::deque<size_t>& alike = waiting[key(op)];
    if (alike.empty()) continue;
    change = change_of(op, other.operators[alike.front()]);
    taken[alike.front()] = true;
    alike.pop_front();
  }
  for (size_t i = 0; i < taken.size(); ++i) {
    const OperatorProfile& op = other.operators[i];
    if (!taken[i]) rows.push_back({op.type, op.name, {op.time.median, 0}});
  }
  return rows;
}

// What has been seen of it, and a little for what cannot be.
double DriftBetween(const Profile& a, const Profile& b) {
  constexpr double kUnseen = 0.02;
  const bool comparable = !a.limits.empty() && !b.limits.empty() && a.cpu == b.cpu &&
                          a.threads == b.threads && a.limits[0].device == b.limits[0].device;
  return kUnseen +
         (comparable
              ? std::abs(std::log(a.limits[0].flops_per_second / b.limits[0].flops_per_second))
              : 0);
}

}  // namespace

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
  std::sort(ratios.begin(), ratios.end());
  Change change = {median(before), median(after), median(ratios), 0, kInfinity};
  if (runs < kFewestRuns) return change;
  const int64_t rank = RankOfBound(blocks);
  change.low = ratios[rank];
  change.high = ratios[blocks - 1 - rank];
  return change;
}

Change UnpairedChange(const Timing& after, const Timing& before, double drift) {
  Change change = {before.median, after.median, after.median / before.median, 0, kInfinity};
  if (std::min(after.runs, before.runs) < kFewestRuns) return change;
  constexpr double kStandardErrors = 2.1;  // Student's t, for as many values as there are blocks.
  const double reach =
      std::exp(kStandardErrors * std::hypot(StandardError(after), StandardError(before)) + drift);
  change.low = change.ratio / reach;
  change.high = change.ratio * reach;
  return change;
}

Comparison CompareInterleaved(const Profile& profile, const Profile& other) {
  return {other.net, true, PairedChange(profile.samples, other.samples),
          Matched(profile, other, [](const OperatorProfile& after, const OperatorProfile& before) {
            return PairedChange(after.samples, before.samples);
          })};
}

}  // namespace internal

Comparison Compare(const Profile& profile, const Profile& baseline) {
  Require(profile.latency.median > 0 && baseline.latency.median > 0,
          "a profile with no times cannot be compared");
  const double drift = internal::DriftBetween(profile, baseline);
  return {baseline.net, false, internal::UnpairedChange(profile.latency, baseline.latency, drift),
          internal::Matched(profile, baseline,
                            [&](const OperatorProfile& after, const OperatorProfile& before) {
                              return internal::UnpairedChange(after.time, before.time, drift);
                            })};
}

}  // namespace doppio
