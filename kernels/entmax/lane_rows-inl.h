// The CPU's row type (see rows-inl.h). Its vectors hold either one short row in each lane, or, with
// `one_row`, the candidates of one long row across all lanes.
//
// Masked entries must not change any bit of the other results. So a lane adds its terms in order,
// where zeros change nothing, and a long row is held without its masked entries.
#if defined(DOPPIO_ENTMAX_LANE_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_LANE_ROWS_INL_H_
#undef DOPPIO_ENTMAX_LANE_ROWS_INL_H_
#else
#define DOPPIO_ENTMAX_LANE_ROWS_INL_H_
#endif

#include "doppio/kernels/entmax/row_function.h"
#include "doppio/kernels/entmax/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
struct LaneRows {
  using Element = T;
  using V = Vec<T>;

  // A sum of up to this many terms is accurate without compensation.
  static constexpr int64_t kShortSum = 32;

  V* values;
  V* other;
  std::array<V*, 2> spare;
  int64_t size;  // The number of vectors in each array.
  bool one_row;
  int64_t max_steps;
  V parameter;
  V extra;

  // The number of entries in each row that are not padding, but at least kShortSum.
  HWY_INLINE V length() const { return length_; }

  HWY_INLINE void set_length(V length) {
    length_ = Max(length, Splat<T>(kShortSum));
    any_row_is_long_ = Any<T>(NeedsCompensation());
  }

  template <class Body>
  HWY_INLINE void ForEach(const Body& body) const {
    for (int64_t i = 0, end = size; i < end; ++i) body(i);
  }

  // Each row's sums of `term(i)`, which returns an array of vectors and may store. The first
  // kAccurate of them are within a few roundings at any length.
  template <size_t kAccurate = 2, class Term>
  HWY_INLINE auto Sums(const Term& term) const {
    if (one_row) return SumsInBlocks(term);
    return any_row_is_long_ ? SumsInOrder<kAccurate>(term) : SumsInOrder<0>(term);
  }

  template <class Term>
  HWY_INLINE V Sum(const Term& term) const {
    return Sums([&](int64_t i) HWY_ATTR { return std::array{term(i)}; })[0];
  }

  template <class Predicate>
  HWY_INLINE V Count(const Predicate& holds) const {
    return SumsInBlocks(
        [&](int64_t i) HWY_ATTR { return std::array{IfThenElseZero(holds(i), Splat<T>(1))}; })[0];
  }

  // Unspecified for a row that holds a NaN.
  template <class Term>
  HWY_INLINE V RowMax(const Term& term) const {
    const int64_t end = size;
    V greatest = end % 2 == 1 ? term(0) : Splat(-kInfinity<T>);
    for (int64_t i = end % 2; i < end; i += 2) greatest = Max(greatest, Max(term(i), term(i + 1)));
    return one_row ? MaxOfLanes(Tag<T>(), greatest) : greatest;
  }

  template <class Term>
  HWY_INLINE V RowMin(const Term& term) const {
    return Neg(RowMax([&](int64_t i) HWY_ATTR { return Neg(term(i)); }));
  }

  // The maximum of `values`, or NaN if the row holds one.
  HWY_INLINE V RowMaxOrNaN() const {
    V nans = Splat<T>(0);
    const V top = RowMax([&, x = values](int64_t i) HWY_ATTR {
      nans = Or(nans, VecFromMask(Tag<T>(), IsNaN(x[i])));
      return x[i];
    });
    return top + (one_row ? SumOfLanes(Tag<T>(), nans) : nans);
  }

  // values[i] = result(i)
  template <class Result>
  HWY_INLINE void Assign(const Result& result) const {
    V* const to = values;
    const int64_t end = size;
    if (end % 2 == 1) to[0] = result(0);
    for (int64_t i = end % 2; i < end; i += 2) {
      to[i] = result(i);
      to[i + 1] = result(i + 1);
    }
  }

 private:
  HWY_INLINE Mask<T> NeedsCompensation() const { return length_ > Splat<T>(kShortSum); }

  // The first kCompensated sums use compensated summation. Each row decides by its own length
  // whether to apply the correction, so the rows in other lanes cannot affect it.
  template <size_t kCompensated, class Term>
  HWY_INLINE auto SumsInOrder(const Term& term) const {
    // g++ keeps returned or const arrays in memory, so these and `terms` are neither.
    decltype(term(0)) sums;
    decltype(term(0)) errors;
    sums.fill(Splat<T>(0));
    errors.fill(Splat<T>(0));
    const auto add = [&](int64_t i) HWY_ATTR {
      auto terms = term(i);
#pragma GCC unroll 2
      for (size_t k = 0; k < sums.size(); ++k) {
        const V sum = sums[k] + terms[k];
        if (k < kCompensated) errors[k] += terms[k] - (sum - sums[k]);
        sums[k] = sum;
      }
    };
    const int64_t end = size;
    if (end % 2 == 1) add(0);
    for (int64_t i = end % 2; i < end; i += 2) {
      add(i);
      add(i + 1);
    }
    decltype(term(0)) totals;
#pragma GCC unroll 2
    for (size_t k = 0; k < sums.size(); ++k) {
      const Mask<T> compensated = And(NeedsCompensation(), IsFinite(sums[k]));
      totals[k] = k < kCompensated ? sums[k] + IfThenElseZero(compensated, errors[k]) : sums[k];
    }
    return totals;
  }

  // Faster than summing in order. Short blocks and a Kahan sum of the blocks keep it accurate.
  template <class Term>
  HWY_INLINE auto SumsInBlocks(const Term& term) const {
    auto totals = BlockSums(0, std::min(size, kShortSum), term);
    if (size > kShortSum) totals = AddLaterBlocks(totals, term);
    if (one_row) {
#pragma GCC unroll 2
      for (V& total : totals) total = SumOfLanes(Tag<T>(), total);
    }
    return totals;
  }

  template <class Term>
  HWY_INLINE static auto BlockSums(int64_t begin, int64_t end, const Term& term) {
    decltype(term(0)) sums;
    sums.fill(Splat<T>(0));
    if ((end - begin) % 2 == 1) sums = term(begin++);
    // Adding in pairs halves both the dependency chain and the loop overhead.
    for (int64_t i = begin; i < end; i += 2) {
      auto first = term(i);
      auto second = term(i + 1);
#pragma GCC unroll 2
      for (size_t k = 0; k < sums.size(); ++k) sums[k] += first[k] + second[k];
    }
    return sums;
  }

  template <class Totals, class Term>
  HWY_INLINE Totals AddLaterBlocks(Totals totals, const Term& term) const {
    Totals excess;
    excess.fill(Splat<T>(0));
    for (int64_t begin = kShortSum; begin < size; begin += kShortSum) {
      const Totals sums = BlockSums(begin, std::min(size, begin + kShortSum), term);
#pragma GCC unroll 2
      for (size_t k = 0; k < sums.size(); ++k) {
        const V added = sums[k] - excess[k];
        const V total = totals[k] + added;
        excess[k] = IfThenElseZero(IsFinite(total), (total - totals[k]) - added);
        totals[k] = total;
      }
    }
    return totals;
  }

  V length_;
  bool any_row_is_long_;
};

// Returns each row's scalar result, as ApplyToRows does.
template <class T>
using RowKernel = Vec<T> (*)(const LaneRows<T>&);

// For float and double. row_pass_cpu.cc defines it, so that the functions are compiled only once.
template <class T>
RowKernel<T> RowKernelOf(RowFunction function);

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
