// LayerNorm and RMSNorm in float64, with one call of a loop body for each row or column. LayerNorm
// has the mean and the deviation of each row. RMSNorm has no mean, and one over the deviation.
#pragma once

#include <cmath>

#include "doppio/kernels/formula/formula.h"

namespace doppio::ops::formula {

// The sum of term(i) for i below `count`. Four partial sums hide the latency of an addition.
template <class Term>
DOPPIO_ANY_DEVICE double SumOfRowTerms(int64_t count, const Term& term) {
  double a = 0;
  double b = 0;
  double c = 0;
  double d = 0;
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    a += term(i);
    b += term(i + 1);
    c += term(i + 2);
    d += term(i + 3);
  }
  for (; i < count; ++i) a += term(i);
  return (a + b) + (c + d);
}

struct Float64Rows {
  int64_t rows;
  int64_t columns;
  bool centered;  // LayerNorm
  double epsilon;
};

// (X, scale or null, bias or null) -> (Y, mean or null, deviation or its inverse or null)
struct NormalizeRow : Float64Rows {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t row) const {
    const double* x = io.in<double>(0) + row * columns;
    const auto count = static_cast<double>(columns > 0 ? columns : 1);
    const double mean =
        centered ? SumOfRowTerms(columns, [=](int64_t i) { return x[i]; }) / count : 0;
    const double squares =
        SumOfRowTerms(columns, [=](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
    const double deviation = std::sqrt(squares / count + epsilon);
    const double inverse = 1 / deviation;
    if (io.out(1) != nullptr) io.out<double>(1)[row] = mean;
    if (io.out(2) != nullptr) io.out<double>(2)[row] = centered ? deviation : inverse;
    const auto* scale = io.in<double>(1);
    const auto* bias = io.in<double>(2);
    double* y = io.out<double>(0) + row * columns;
    for (int64_t i = 0; i < columns; ++i) {
      const double scaled = (x[i] - mean) * (scale != nullptr ? inverse * scale[i] : inverse);
      y[i] = bias != nullptr ? scaled + bias[i] : scaled;
    }
  }
};

// The gradients' inputs are (dY, X, scale or null, mean or null, deviation or its inverse).
struct Float64Gradients : Float64Rows {
  DOPPIO_ANY_DEVICE double Inverse(const Arrays& io, int64_t row) const {
    return centered ? 1 / io.in<double>(4)[row] : io.in<double>(4)[row];
  }
  DOPPIO_ANY_DEVICE double Centered(const Arrays& io, int64_t row, int64_t i) const {
    return io.in<double>(1)[row * columns + i] - (centered ? io.in<double>(3)[row] : 0);
  }
  DOPPIO_ANY_DEVICE double Scaled(const Arrays& io, int64_t row, int64_t i) const {
    return io.in<double>(0)[row * columns + i] * (io.in(2) != nullptr ? io.in<double>(2)[i] : 1);
  }
};

// -> (dX)
struct NormalizeRowGradient : Float64Gradients {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t row) const {
    double sum = 0;
    double products = 0;
    for (int64_t i = 0; i < columns; ++i) {
      sum += Scaled(io, row, i);
      products += Scaled(io, row, i) * Centered(io, row, i);
    }
    const double inverse = Inverse(io, row);
    const double shift = centered ? sum / static_cast<double>(columns) : 0;
    const double slope = products * inverse * inverse / static_cast<double>(columns);
    for (int64_t i = 0; i < columns; ++i) {
      io.out<double>(0)[row * columns + i] =
          inverse * (Scaled(io, row, i) - shift - slope * Centered(io, row, i));
    }
  }
};

// -> (dscale, dbias), for kWidth neighbouring columns, so that whole cache lines are used.
struct ColumnGradients : Float64Gradients {
  static constexpr int64_t kWidth = 64;

  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t group) const {
    const int64_t first = group * kWidth;
    const int64_t end = first + kWidth < columns ? first + kWidth : columns;
    for (int64_t i = first; i < end; ++i) io.out<double>(0)[i] = io.out<double>(1)[i] = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const double inverse = Inverse(io, row);
      for (int64_t i = first; i < end; ++i) {
        const double dy = io.in<double>(0)[row * columns + i];
        io.out<double>(0)[i] += dy * Centered(io, row, i) * inverse;
        io.out<double>(1)[i] += dy;
      }
    }
  }
};

}  // namespace doppio::ops::formula
