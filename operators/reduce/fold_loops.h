// Products and running totals, with one call of a loop body for each row.
#pragma once

#include <cmath>
#include <numbers>

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/kernels/formula/formula.h"
#include "doppio/kernels/layout/row_layout.h"
#include "doppio/kernels/simd/folds.h"

namespace doppio::ops::formula {

// (X) -> (Y)
template <class T>
struct MultiplyAll {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t result) const {
    using Total = typename SumOf<T>::Total;
    const int64_t first = kept.At(result).a;
    Total product = 1;
    for (int64_t i = 0; i < factors; ++i)
      product *= static_cast<Total>(io.in<T>(0)[first + reduced.At(i).a]);
    io.out<T>(0)[result] = static_cast<T>(product);
  }

  cuda::Indexer kept;
  cuda::Indexer reduced;
  int64_t factors;
};

enum class Accumulation : uint8_t { kSum, kProduct, kLogSumExp };

// log(exp(a) + exp(b)). Equal infinities have no difference, so they come first.
DOPPIO_ANY_DEVICE inline double LogAddExp(double a, double b) {
  if (a == b) return a + std::numbers::ln2;
  return (a > b ? a : b) + std::log1p(std::exp(-std::fabs(a - b)));
}

// (X) -> (Y), which may overwrite X.
template <class T>
struct AccumulateRow {
  using Total = typename SumOf<T>::Total;

  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t row) const {
    const int64_t step = reverse ? -rows.inner : rows.inner;
    int64_t at = rows.Start(row) + (reverse ? (rows.length - 1) * rows.inner : 0);
    Total total = Identity();
    for (int64_t i = 0; i < rows.length; ++i, at += step) {
      const Total next = Merge(total, static_cast<Total>(io.in<T>(0)[at]));
      io.out<T>(0)[at] = static_cast<T>(exclusive ? total : next);
      total = next;
    }
  }

  DOPPIO_ANY_DEVICE Total Identity() const {
    if constexpr (std::is_floating_point_v<T>) {
      if (accumulation == Accumulation::kLogSumExp) return -std::numeric_limits<Total>::infinity();
    }
    return accumulation == Accumulation::kProduct ? 1 : 0;
  }

  DOPPIO_ANY_DEVICE Total Merge(Total a, Total b) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (accumulation == Accumulation::kLogSumExp) return LogAddExp(a, b);
    }
    return accumulation == Accumulation::kProduct ? a * b : a + b;
  }

  RowLayout rows;
  Accumulation accumulation;
  bool exclusive;
  bool reverse;
};

// () -> (the value)
template <class T>
struct SetTo {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const { io.out<T>(0)[i] = value; }

  T value;
};

}  // namespace doppio::ops::formula
