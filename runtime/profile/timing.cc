#include "doppio/runtime/profile/timing.h"

#include <cmath>
#include <numeric>

namespace doppio::internal {

Timing Summarize(std::vector<double> samples) {
  std::ranges::sort(samples);
  const auto count = static_cast<double>(samples.size());
  const auto quantile = [&](double fraction) {
    const double position = fraction * (count - 1);
    const auto below = static_cast<size_t>(position);
    return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                     position - std::floor(position));
  };
  return {.runs = std::ssize(samples),
          .min = samples.front(),
          .p25 = quantile(0.25),
          .median = quantile(0.5),
          .p75 = quantile(0.75),
          .p99 = quantile(0.99),
          .max = samples.back(),
          .mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count,
          .p90 = quantile(0.9)};
}

}  // namespace doppio::internal
