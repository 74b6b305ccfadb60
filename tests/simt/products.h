// The arithmetic of the stand-ins for cuBLAS and cuDNN.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace doppio::simt {

// Truncates an operand as a GPU may, so that a test notices if TF32 is on by mistake.
inline float ToTf32(float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~uint32_t{0x1fff});
}

// Returns A * B in float64, as [m, n]. `a(i, p)` and `b(p, j)` are called once for each element.
// Whole image nets run through this, so it keeps a few rows of B in the cache, and its innermost
// loop is one that the compiler vectorises.
template <class A, class B>
std::vector<double> MatrixProduct(int64_t m, int64_t k, int64_t n, const A& a, const B& b) {
  constexpr int64_t kPanelRows = 32;
  std::vector<double> sums(m * n);
  std::vector<double> panel(std::min(kPanelRows, k) * n);
  for (int64_t first = 0; first < k; first += kPanelRows) {
    const int64_t rows = std::min(kPanelRows, k - first);
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t p = 0; p < rows; ++p) panel[p * n + j] = b(first + p, j);
    }
    for (int64_t i = 0; i < m; ++i) {
      double* __restrict sum = &sums[i * n];
      int64_t p = 0;
      for (; p + 4 <= rows; p += 4) {
        const double* row = &panel[p * n];
        const double a0 = a(i, first + p), a1 = a(i, first + p + 1);
        const double a2 = a(i, first + p + 2), a3 = a(i, first + p + 3);
        for (int64_t j = 0; j < n; ++j)
          sum[j] += a0 * row[j] + a1 * row[n + j] + a2 * row[2 * n + j] + a3 * row[3 * n + j];
      }
      for (; p < rows; ++p) {
        const double factor = a(i, first + p);
        for (int64_t j = 0; j < n; ++j) sum[j] += factor * panel[p * n + j];
      }
    }
  }
  return sums;
}

}  // namespace doppio::simt
