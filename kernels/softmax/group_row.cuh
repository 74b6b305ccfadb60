// One thread's view of a row that its group shares. See kernels/entmax/rows-inl.h.
#pragma once

#include <limits>

#include "doppio/kernels/cuda/thread_group.cuh"
#include "doppio/kernels/simd/folds.h"
#include "doppio/kernels/simd/one_lane.cuh"

namespace doppio::ops::cuda {

// `Slots` says which elements of the arrays are this thread's, and in what type to sum them.
template <class T, class Slots>
struct GroupRow {
  using Element = T;

  T* values;
  T* other;
  std::array<T*, 2> spare;
  Slots slots;
  int width;  // The number of threads in the group.
  int64_t max_steps;
  T parameter;
  T extra;

  // The number of logits that are not padding.
  HWY_INLINE T length() const {
    return Count([x = values](int64_t i) { return x[i] > -std::numeric_limits<T>::infinity(); });
  }

  template <class Body>
  HWY_INLINE void ForEach(const Body& body) const {
    slots.ForEach(body);
  }

  // The row's sums of `term(i)`, which returns an array and may store. kAccurate is for the CPU.
  template <size_t kAccurate = 2, class Term>
  HWY_INLINE auto Sums(const Term& term) const {
    using Terms = decltype(term(0));
    constexpr size_t kCount = std::tuple_size_v<Terms>;
    std::array<typename Slots::Total, kCount> totals = {};
    ForEach([&](int64_t i) {
      const Terms terms = term(i);
#pragma unroll
      for (size_t k = 0; k < kCount; ++k) totals[k] += terms[k];
    });
    Terms partial;
#pragma unroll
    for (size_t k = 0; k < kCount; ++k) partial[k] = static_cast<T>(totals[k]);
    return GroupReduce(partial, width, [](Terms a, const Terms& b) {
#pragma unroll
      for (size_t k = 0; k < kCount; ++k) a[k] += b[k];
      return a;
    });
  }

  template <class Term>
  HWY_INLINE T Sum(const Term& term) const {
    return Sums([&](int64_t i) { return std::array{term(i)}; })[0];
  }

  template <class Predicate>
  HWY_INLINE T Count(const Predicate& holds) const {
    return Sum([&](int64_t i) { return holds(i) ? T{1} : T{0}; });
  }

  // Ignores NaNs.
  template <class Term>
  HWY_INLINE T RowMax(const Term& term) const {
    return Extreme(term, [](T a, T b) { return Max(a, b); });
  }

  template <class Term>
  HWY_INLINE T RowMin(const Term& term) const {
    return -RowMax([&](int64_t i) { return -term(i); });
  }

  // The maximum of `values`, or NaN if the row holds one.
  HWY_INLINE T RowMaxOrNaN() const {
    return Extreme([x = values](int64_t i) { return x[i]; },
                   [](T a, T b) { return MinMaxOf<T, true>::Merge(a, b); });
  }

  // values[i] = result(i)
  template <class Result>
  HWY_INLINE void Assign(const Result& result) const {
    ForEach([&](int64_t i) { values[i] = result(i); });
  }

  template <class Term, class Combine>
  HWY_INLINE T Extreme(const Term& term, const Combine& combine) const {
    T extreme = -std::numeric_limits<T>::infinity();
    ForEach([&](int64_t i) { extreme = combine(extreme, term(i)); });
    return GroupReduce(extreme, width, combine);
  }
};

}  // namespace doppio::ops::cuda
