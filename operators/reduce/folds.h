// How sums, maxima and minima combine two values, on any device.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace doppio::ops {

// A fold combines elements for a few steps, and then moves the result into a `Total`. For float32
// sums that is a double: no value passes through more than about 16 float additions, which holds
// the error to 1e-6 of the sum of magnitudes at any length.
template <class T>
struct SumOf {
  using Element = T;
  // Unsigned, so that integers wrap around.
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  static constexpr T kIdentity = 0;

  static constexpr Total Merge(Total a, Total b) { return a + b; }
};

// A NaN wins, whichever operand it is. The processors' own maximum and minimum differ on that.
template <class T, bool kMax>
struct ExtremeOf {
  using Element = T;
  using Total = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T kIdentity = kMax ? kLowest : kHighest;

  static constexpr T Merge(T a, T b) { return (kMax ? b > a : b < a) || b != b ? b : a; }
};

// Caffe2's maximum of nothing is the lowest finite number.
template <class Fold, class Limits = std::numeric_limits<typename Fold::Element>>
constexpr auto kFoldOfNothing = std::clamp(Fold::kIdentity, Limits::lowest(), Limits::max());

}  // namespace doppio::ops
