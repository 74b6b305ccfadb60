// The form in which the CPU holds rows: an array of vectors with either one short row in each lane,
// or what matters of one long row in all of them.
//
// Masked entries must not change the bits of the others. So a lane adds its terms one after
// another, where zeros change nothing, and one long row is held without its masked entries.
#if defined(DOPPIO_ENTMAX_LANE_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_LANE_ROWS_INL_H_
#undef DOPPIO_ENTMAX_LANE_ROWS_INL_H_
#else
#define DOPPIO_ENTMAX_LANE_ROWS_INL_H_
#endif

#include "doppio/operators/entmax/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
struct Rows {
  using Element = T;
  using V = Vec<T>;

  // A sum of so few terms is accurate without compensation.
  static constexpr int64_t kFewTerms = 32;

  // The logits, padded with -infinity, or else the probabilities, padded with 0. A function leaves
  // its result here.
  V* values;
  // What goes with the probabilities, such as their gradient. Free to be overwritten.
  V* other;
  std::array<V*, 2> spare;
  int64_t size;
  bool one_row;
  int64_t max_steps;
  // For each row.
  V parameter;
  V extra;

  // The entries of each row that are not padding, but at least kFewTerms.
  HWY_INLINE V length() const { return length_; }

  HWY_INLINE void set_length(V length) {
    length_ = Max(length, Splat<T>(kFewTerms));
    any_has_many_ = Any<T>(HasManyTerms());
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
    return any_has_many_ ? SumsInOrder<kAccurate>(term) : SumsInOrder<0>(term);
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
  HWY_INLINE V Greatest(const Term& term) const {
    const int64_t end = size;
    V greatest = end % 2 == 1 ? term(0) : Splat(-kInfinity<T>);
    for (int64_t i = end % 2; i < end; i += 2) greatest = Max(greatest, Max(term(i), term(i + 1)));
    return one_row ? MaxOfLanes(Tag<T>(), greatest) : greatest;
  }

  template <class Term>
  HWY_INLINE V Least(const Term& term) const {
    return Neg(Greatest([&](int64_t i) HWY_ATTR { return Neg(term(i)); }));
  }

  // The greatest of `values`, or NaN if the row holds one.
  HWY_INLINE V Top() const {
    V nans = Splat<T>(0);
    const V top = Greatest([&, x = values](int64_t i) HWY_ATTR {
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
  HWY_INLINE Mask<T> HasManyTerms() const { return length_ > Splat<T>(kFewTerms); }

  // The first kCompensated sums get back what rounding took. Each row decides that by its own
  // length, so that its neighbours cannot affect it.
  template <size_t kCompensated, class Term>
  HWY_INLINE auto SumsInOrder(const Term& term) const {
    // Neither is the result, and `terms` is not const: g++ would keep those in memory.
    decltype(term(0)) sums;
    decltype(term(0)) lost;
    sums.fill(Splat<T>(0));
    lost.fill(Splat<T>(0));
    const auto add = [&](int64_t i) HWY_ATTR {
      auto terms = term(i);
#pragma GCC unroll 2
      for (size_t k = 0; k < sums.size(); ++k) {
        const V sum = sums[k] + terms[k];
        if (k < kCompensated) lost[k] += terms[k] - (sum - sums[k]);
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
      const Mask<T> compensated = And(HasManyTerms(), IsFinite(sums[k]));
      totals[k] = k < kCompensated ? sums[k] + IfThenElseZero(compensated, lost[k]) : sums[k];
    }
    return totals;
  }

  // The fastest order. Short blocks and a compensated total keep it accurate.
  template <class Term>
  HWY_INLINE auto SumsInBlocks(const Term& term) const {
    auto totals = BlockSums(0, std::min(size, kFewTerms), term);
    if (size > kFewTerms) totals = WithLaterBlocks(totals, kFewTerms, term);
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
    // In pairs, which halves both the chain of additions and the cost of the loop.
    for (int64_t i = begin; i < end; i += 2) {
      auto first = term(i);
      auto second = term(i + 1);
#pragma GCC unroll 2
      for (size_t k = 0; k < sums.size(); ++k) sums[k] += first[k] + second[k];
    }
    return sums;
  }

  template <class Totals, class Term>
  HWY_INLINE Totals WithLaterBlocks(Totals totals, int64_t block, const Term& term) const {
    Totals excess;
    excess.fill(Splat<T>(0));
    for (int64_t begin = block; begin < size; begin += block) {
      const Totals sums = BlockSums(begin, std::min(size, begin + block), term);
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
  bool any_has_many_;
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
