// Reductions over the first so many elements of each row, with one call of a loop body for each
// result. The first input has the lengths, or is null for whole rows.
#pragma once

#include "doppio/kernels/formula/formula.h"
#include "doppio/kernels/simd/folds.h"

namespace doppio::ops::formula {

struct Prefixes {
  DOPPIO_ANY_DEVICE int64_t CountOf(const Arrays& io, int64_t result) const {
    return io.inputs[0] != nullptr ? lengths.At(io.inputs[0], result) : length;
  }
  DOPPIO_ANY_DEVICE int64_t At(int64_t result, int64_t i) const {
    return result * start_stride + i * step;
  }
  // Integers round toward zero.
  template <class T>
  DOPPIO_ANY_DEVICE T Share(typename SumOf<T>::Total sum, int64_t count) const {
    using Signed = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    const auto total = static_cast<Signed>(sum);
    return static_cast<T>(mean && count > 0 ? total / static_cast<Signed>(count) : total);
  }

  int64_t length;  // Of a whole row.
  int64_t start_stride;
  int64_t step;
  IndexType lengths;
  bool mean;
};

// (lengths, X) -> (Y)
template <class T>
struct SumPrefix : Prefixes {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t result) const {
    const int64_t count = CountOf(io, result);
    if (!InRange(count, length + 1)) return {true, count};
    typename SumOf<T>::Total sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += io.in<T>(1)[At(result, i)];
    io.out<T>(0)[result] = Share<T>(sum, count);
    return {};
  }
};

// (lengths, dY) -> (dX)
template <class T>
struct SpreadOverPrefix : Prefixes {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t result) const {
    const int64_t count = CountOf(io, result);
    if (!InRange(count, length + 1)) return {true, count};
    const T share = Share<T>(io.in<T>(1)[result], count);
    for (int64_t i = 0; i < length; ++i) io.out<T>(0)[At(result, i)] = i < count ? share : 0;
    return {};
  }
};

// (lengths, X) -> (Y)
struct MaxOfPrefix : Prefixes {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t result) const {
    using Fold = MinMaxOf<float, true>;
    constexpr float kOfNothing = kEmptyResult<Fold>;
    const int64_t count = CountOf(io, result);
    if (!InRange(count, length + 1)) return {true, count};
    float best = count > 0 ? Fold::kIdentity : kOfNothing;
    for (int64_t i = 0; i < count; ++i) {
      const float x = io.in(1)[At(result, i)];
      if (x <= best) continue;
      best = x;
      if (x != x) break;
    }
    io.out(0)[result] = best;
    return {};
  }
};

// (lengths, dY, X, Y) -> (dX)
struct SelectInPrefix : Prefixes {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t result) const {
    const int64_t count = CountOf(io, result);
    if (!InRange(count, length + 1)) return {true, count};
    for (int64_t i = 0; i < length; ++i) {
      const bool chosen = i < count && io.in(2)[At(result, i)] == io.in(3)[result];
      io.out(0)[At(result, i)] = chosen ? io.in(1)[result] : 0;
    }
    return {};
  }
};

}  // namespace doppio::ops::formula
