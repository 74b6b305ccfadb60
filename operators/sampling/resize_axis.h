// Resizing is separable: it is done along one axis after another. Each element of the result is a
// weighted sum of a few neighbouring ones of the input, its *taps*.
#pragma once

#include <cmath>

#include "doppio/kernels/formula/formula.h"

namespace doppio::ops::formula {

// Keys' cubic convolution kernel, at a distance of 0 or more.
constexpr double CubicWeight(double x, double a) {
  if (x >= 2) return 0;
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
}

// From [outer, in, inner] to [outer, out, inner].
struct AxisResize {
  // The first four take one neighbour, and say how a coordinate is rounded.
  enum Filter : int32_t { kFloor, kCeil, kHalfDown, kHalfUp, kLinear, kCubic };

  constexpr bool nearest() const { return filter < kLinear; }
  constexpr double radius() const { return (filter == kCubic ? 2 : 1) / sharpness; }
  DOPPIO_ANY_DEVICE int64_t taps() const {
    return nearest() ? 1 : static_cast<int64_t>(std::ceil(2 * radius()));
  }

  // The coordinate in the input of a position in the result. Dividing last keeps whole numbers and
  // halves exact.
  constexpr double SourceOf(int64_t position) const {
    return (static_cast<double>(position) + shift) * numerator / denominator + offset;
  }

  // Whether the position gets the fill value, and has no taps.
  constexpr bool IsFilled(int64_t position) const {
    // The slack is for the rounding of a region that ends at the last element.
    const double source = SourceOf(position);
    return crops && (source < -1e-9 || source > static_cast<double>(in - 1) * (1 + 1e-12));
  }

  // Calls `visit(index, weight)` on each tap. One beyond an end takes the element at that end.
  template <class Visit>
  DOPPIO_ANY_DEVICE void ForEachTap(int64_t position, const Visit& visit) const {
    const double source = SourceOf(position);
    if (nearest()) return visit(Clamped(Rounded(source)), 1.0);
    const double first = std::floor(source - radius()) + 1;
    const auto weight = [&](int64_t tap) {
      const double at = first + static_cast<double>(tap);
      if (exclude_outside && (at < 0 || at >= static_cast<double>(in))) return 0.0;
      const double distance = std::fabs(at - source) * sharpness;
      return filter == kCubic ? CubicWeight(distance, cubic_a) : std::fmax(1 - distance, 0.0);
    };
    const int64_t count = taps();
    double total = 0;
    for (int64_t tap = 0; tap < count; ++tap) total += weight(tap);
    for (int64_t tap = 0; tap < count; ++tap)
      visit(Clamped(first + static_cast<double>(tap)), total != 0 ? weight(tap) / total : 0);
  }

  DOPPIO_ANY_DEVICE double Rounded(double source) const {
    // A scale such as 1.1 has been rounded to float32, and that error must not decide a tie.
    const double tie = std::rint(2 * source) / 2;
    if (source < 0x1p16 && std::fabs(source - tie) <= 0x1p-24 * (source + 1)) source = tie;
    if (filter == kFloor) return std::floor(source);
    if (filter == kCeil) return std::ceil(source);
    return filter == kHalfDown ? std::ceil(source - 0.5) : std::floor(source + 0.5);
  }
  constexpr int64_t Clamped(double index) const {
    return index < 0 ? 0 : index < static_cast<double>(in) ? static_cast<int64_t>(index) : in - 1;
  }

  int64_t outer;
  int64_t in;
  int64_t out;
  int64_t inner;

  double shift;
  double numerator;
  double denominator;
  double offset;

  Filter filter;
  // Below 1 it widens the filter, against aliasing.
  double sharpness;
  double cubic_a;
  bool exclude_outside;
  bool crops;
  float fill;
};

// (X) -> (Y). A GPU gives a thread to each element.
struct ResizeElement : AxisResize {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const int64_t position = i / inner % out;
    const float* line = io.in(0) + i / inner / out * in * inner + i % inner;
    double sum = fill;
    if (!IsFilled(position)) {
      sum = -0.0;  // Adding to it keeps the sign of a zero.
      ForEachTap(position, [&](int64_t at, double weight) { sum += weight * line[at * inner]; });
    }
    io.out(0)[i] = static_cast<float>(sum);
  }
};

}  // namespace doppio::ops::formula
