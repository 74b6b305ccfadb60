// A fold is a reduction (sum, maximum or minimum): an identity and a `Merge`, for any device.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace doppio::ops {

// Kernels add a few elements in T, then merge that partial sum into a `Total`. For float32 it is a
// double, so no value passes through more than about 16 float additions. That keeps the error
// within 1e-6 of the sum of magnitudes at any length.
template <class T>
struct SumOf {
  using Element = T;
  // Unsigned, so that integers wrap around.
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  static constexpr T kIdentity = 0;

  static constexpr Total Merge(Total a, Total b) { return a + b; }
};

// Propagates a NaN from either operand. Hardware max and min instructions differ on that.
template <class T, bool kMax>
struct MinMaxOf {
  using Element = T;
  using Total = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T kIdentity = kMax ? kLowest : kHighest;

  static constexpr T Merge(T a, T b) { return (kMax ? b > a : b < a) || b != b ? b : a; }
};

// The result for no elements. As in Caffe2, an empty maximum is the lowest finite number.
template <class Fold, class Limits = std::numeric_limits<typename Fold::Element>>
constexpr auto kEmptyResult = std::clamp(Fold::kIdentity, Limits::lowest(), Limits::max());

}  // namespace doppio::ops
