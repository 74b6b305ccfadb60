// Entmax by plain bisection in float64.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

namespace doppio::test {

using Row = std::vector<double>;

inline double Total(const Row& row) {
  return static_cast<double>(std::accumulate(row.begin(), row.end(), 0.0L));
}

// entry(z - t) for z = x - max(x), at the t in [low, high] where that sums to `total`.
inline Row Bisect(const Row& x, double low, double high, double total,
                  const std::function<double(double)>& entry) {
  const double top = *std::max_element(x.begin(), x.end());
  Row p(x.size());
  for (int step = 0; step < 62; ++step) {
    const double t = (low + high) / 2;
    for (size_t i = 0; i < x.size(); ++i) p[i] = entry(x[i] - top - t);
    (Total(p) >= total ? low : high) = t;
  }
  return p;
}

inline Row PlainEntmax(const Row& x, double alpha) {
  const double e = alpha - 1;
  const double log_length = std::log(x.size());
  if (e == 0) return Bisect(x, 0, log_length, 1, [](double d) { return std::exp(d); });
  return Bisect(x, 0, -std::expm1(-e * log_length) / e, 1,
                [e](double d) { return e * d > -1 ? std::exp(std::log1p(e * d) / e) : 0; });
}

}  // namespace doppio::test
