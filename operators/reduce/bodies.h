// Reductions with a loop for each result.
#pragma once

#include "doppio/operators/common/row_layout.h"
#include "doppio/operators/toolkit/operands.h"

namespace doppio::ops::body {

struct Prefixes {
  int64_t length;  // The most that a prefix can have.
  int64_t start_stride;
  int64_t step;
  IndexType lengths;
  bool mean;
};

// (lengths, X) -> (Y)
struct SumPrefix : Prefixes {
  DOPPIO_ANY_DEVICE Verdict operator()(const Arrays& io, int64_t result) const {
    const int64_t count = lengths.At(io.inputs[0], result);
    if (!InRange(count, length + 1)) return {true, count};
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += io.in(1)[result * start_stride + i * step];
    io.out(0)[result] =
        static_cast<float>(mean && count > 0 ? sum / static_cast<double>(count) : sum);
    return {};
  }
};

// (lengths, dY) -> (dX)
struct SpreadOverPrefix : Prefixes {
  DOPPIO_ANY_DEVICE Verdict operator()(const Arrays& io, int64_t result) const {
    const int64_t count = lengths.At(io.inputs[0], result);
    if (!InRange(count, length + 1)) return {true, count};
    const float share = io.in(1)[result] / static_cast<float>(mean && count > 0 ? count : 1);
    for (int64_t i = 0; i < length; ++i)
      io.out(0)[result * start_stride + i * step] = i < count ? share : 0;
    return {};
  }
};

// (X) -> (the first position of a row's maximum, or minimum). A NaN wins.
template <class T, bool kMax>
struct FindExtreme {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t row) const {
    const T* x = io.in<T>(0) + rows.Start(row);
    T best = x[0];
    int64_t position = 0;
    for (int64_t i = 1; i < rows.length; ++i) {
      const T value = x[i * rows.inner];
      if (kMax ? value <= best : value >= best) continue;
      if (best != best) break;
      best = value;
      position = i;
    }
    io.out<int64_t>(0)[row] = position;
  }

  RowLayout rows;
};

template <bool kMax>
constexpr List<FindExtreme<float, kMax>, FindExtreme<double, kMax>, FindExtreme<int32_t, kMax>,
               FindExtreme<int64_t, kMax>>
    kFinders;

constexpr auto kReductions = List<SumPrefix, SpreadOverPrefix>() + kFinders<true> + kFinders<false>;

}  // namespace doppio::ops::body
