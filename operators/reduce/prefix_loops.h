// Sums over the first so many elements of each row, with one call of a loop body for each result.
#pragma once

#include "doppio/kernels/formula/formula.h"

namespace doppio::ops::formula {

struct Prefixes {
  int64_t length;  // Of a whole row.
  int64_t start_stride;
  int64_t step;
  IndexType lengths;
  bool mean;
};

// (lengths, X) -> (Y)
struct SumPrefix : Prefixes {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t result) const {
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
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t result) const {
    const int64_t count = lengths.At(io.inputs[0], result);
    if (!InRange(count, length + 1)) return {true, count};
    const float share = io.in(1)[result] / static_cast<float>(mean && count > 0 ? count : 1);
    for (int64_t i = 0; i < length; ++i)
      io.out(0)[result * start_stride + i * step] = i < count ? share : 0;
    return {};
  }
};

}  // namespace doppio::ops::formula
