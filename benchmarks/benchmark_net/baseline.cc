#include "doppio/benchmarks/benchmark_net/baseline.h"

#include <cmath>

#include "doppio/base/files.h"
#include "doppio/base/text.h"
#include "doppio/runtime/profile/compare.h"

namespace doppio::benchmark_net {

Profile ReadStoredProfile(const std::string& path) {
  const std::string json = internal::ReadFile(path);
  try {
    return ProfileFromJson(json);
  } catch (const Error& error) {
    Fail("{}: {}", path, error.what());
  }
}

Comparison CompareWithBaseline(const Profile& profile, const Profile& baseline,
                               const Settings& settings) {
  const std::string mismatch = internal::Mismatch(profile, baseline);
  Require(settings.force_compare || mismatch.empty(),
          "cannot compare with {}: {}; --force_compare does so anyway", settings.baseline,
          mismatch);
  Comparison comparison = Compare(profile, baseline, /*force=*/true);
  comparison.against = settings.baseline;
  return comparison;
}

int ExitStatus(const Profile& profile, const Settings& settings) {
  constexpr int kSlower = 2;
  constexpr int kUnsure = 3;
  if (!settings.margin) return 0;
  const Comparison& comparison = *profile.comparison;
  const Change& change = comparison.latency;
  Require(std::isfinite(change.high),
          "--fail_if_slower needs at least 6 runs of each side; raise --iter");
  if (comparison.IsWithin(*settings.margin)) return 0;

  const auto percent = [](double ratio) { return 100 * (ratio - 1); };
  const bool slower = change.IsSlowerBy(*settings.margin);
  if (slower) {
    fmt::print(stderr, "slower by {:.1f}%, and with 95% confidence by more than {:g}%\n",
               percent(change.ratio), 100 * *settings.margin);
  } else {
    fmt::print(stderr,
               "cannot tell whether it is slower by more than {:g}%: the change is {:+.1f}% to "
               "{:+.1f}%\n",
               100 * *settings.margin, percent(change.low), percent(change.high));
  }
  if (!comparison.doubt.empty()) fmt::print(stderr, "{}\n", internal::Printable(comparison.doubt));
  if (slower) return kSlower;
  return settings.fail_if_unsure ? kUnsure : 0;
}

}  // namespace doppio::benchmark_net
