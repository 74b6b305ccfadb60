// What Cast makes of one number, on any device.
#pragma once

#include <limits>
#include <type_traits>

namespace doppio::ops {

inline constexpr float kLargestFloat16 = 65504;

// C++ leaves floats that do not fit an integer undefined. Here they saturate, and a NaN is 0.
template <class To, class From>
constexpr To Converted(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    constexpr From kBelowMax =
        static_cast<From>(Limits::max()) * (1 - std::numeric_limits<From>::epsilon());
    const From low = x < Limits::min() ? Limits::min() : x;
    const To inside =
        static_cast<To>(x == x ? (low < static_cast<From>(Limits::max()) ? low : kBelowMax) : 0);
    return x >= static_cast<From>(Limits::max()) ? Limits::max() : inside;
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace doppio::ops
