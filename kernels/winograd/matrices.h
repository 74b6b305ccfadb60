// Winograd's (or Toom and Cook's) matrices, worked out at compile time.
//
// To correlate `points` inputs d with a filter g, evaluate g as a polynomial at that many points:
//
//     y = transpose(Evaluation) [(Evaluation g) * (Interpolation d)]
//
// The formula is symmetric in g and y, so the filter's gradient takes the same three matrices.
#pragma once

#include <array>

namespace doppio::ops::winograd {

template <int kRows, int kColumns>
using Matrix = std::array<std::array<float, kColumns>, kRows>;

// 0, then pairs of opposite sign, which halve the work of each transform. The last point, infinity,
// is left out. Of the simple ones, these round least.
template <int kPoints>
constexpr std::array<double, kPoints - 1> FinitePoints() {
  if constexpr (kPoints == 4) return {0, 1, -1};
  if constexpr (kPoints == 6) return {0, 0.625, -0.625, 1.5, -1.5};
  if constexpr (kPoints == 8) return {0, 1, -1, 2, -2, 0.5, -0.5};
}

template <int kPoints, int kTerms>
constexpr Matrix<kPoints, kTerms> Evaluation() {
  Matrix<kPoints, kTerms> matrix = {};
  for (int i = 0; i < kPoints - 1; ++i) {
    double power = 1;
    for (float& entry : matrix[i]) {
      entry = static_cast<float>(power);
      power *= FinitePoints<kPoints>()[i];
    }
  }
  matrix.back().back() = 1;
  return matrix;
}

// Row i holds the coefficients of Lagrange's polynomial for point i.
template <int kPoints>
constexpr Matrix<kPoints, kPoints> Interpolation() {
  constexpr auto kAt = FinitePoints<kPoints>();
  Matrix<kPoints, kPoints> matrix = {};
  for (int i = 0; i < kPoints; ++i) {
    std::array<double, kPoints> polynomial = {1};
    double at_own_point = 1;
    for (int other = 0; other < kPoints - 1; ++other) {
      if (other == i) continue;
      for (int k = kPoints - 1; k >= 0; --k) {
        polynomial[k] = (k > 0 ? polynomial[k - 1] : 0) - kAt[other] * polynomial[k];
      }
      if (i < kPoints - 1) at_own_point *= kAt[i] - kAt[other];
    }
    for (int k = 0; k < kPoints; ++k)
      matrix[i][k] = static_cast<float>(polynomial[k] / at_own_point);
  }
  return matrix;
}

}  // namespace doppio::ops::winograd
