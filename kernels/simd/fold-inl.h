// The folds of folds.h on vectors: `Combine` works lane by lane, and `FoldLanes` folds the lanes.
#if defined(DOPPIO_SIMD_FOLD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_FOLD_INL_H_
#undef DOPPIO_SIMD_FOLD_INL_H_
#else
#define DOPPIO_SIMD_FOLD_INL_H_
#endif

#include "doppio/kernels/simd/folds.h"
#include "doppio/kernels/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

constexpr int64_t kStepsPerTotal = 8;

template <class T>
struct SumFold : SumOf<T> {
  static HWY_INLINE Vec<T> Combine(Vec<T> a, Vec<T> b) { return hn::Add(a, b); }
  static HWY_INLINE T FoldLanes(Vec<T> v) { return hn::GetLane(hn::SumOfLanes(Tag<T>(), v)); }
};

template <class T, bool kMax>
struct MinMaxFold : MinMaxOf<T, kMax> {
  using Limits = std::numeric_limits<T>;

  static HWY_INLINE Vec<T> Combine(Vec<T> a, Vec<T> b) {
    auto take_b = kMax ? hn::Gt(b, a) : hn::Lt(b, a);
    if constexpr (Limits::has_quiet_NaN) take_b = hn::Or(take_b, hn::IsNaN(b));
    return hn::IfThenElse(take_b, b, a);
  }

  static HWY_INLINE T FoldLanes(Vec<T> v) {
    if constexpr (Limits::has_quiet_NaN) {
      if (!hn::AllFalse(Tag<T>(), hn::IsNaN(v))) return Limits::quiet_NaN();
    }
    return hn::GetLane(kMax ? hn::MaxOfLanes(Tag<T>(), v) : hn::MinOfLanes(Tag<T>(), v));
  }
};

template <class T>
using MaxFold = MinMaxFold<T, true>;
template <class T>
using MinFold = MinMaxFold<T, false>;

// Folds `term(lanes)` over [begin, end). `term` is called once for each element, and may store.
template <class Fold, class Term>
HWY_INLINE typename Fold::Total FoldRange(int64_t begin, int64_t end, const Term& term) {
  using T = typename Fold::Element;
  constexpr int64_t kStep = 4 * kLanes<T>;  // Four accumulators hide the latency of adding.
  const Vec<T> identity = Splat(Fold::kIdentity);

  typename Fold::Total total = Fold::kIdentity;
  int64_t i = begin;
  while (i + kStep <= end) {
    Vec<T> a = identity;
    Vec<T> b = identity;
    Vec<T> c = identity;
    Vec<T> d = identity;
    for (const int64_t stop = std::min(end, i + kStepsPerTotal * kStep); i + kStep <= stop;
         i += kStep) {
      a = Fold::Combine(a, term(FullLanes<T>{i}));
      b = Fold::Combine(b, term(FullLanes<T>{i + kLanes<T>}));
      c = Fold::Combine(c, term(FullLanes<T>{i + 2 * kLanes<T>}));
      d = Fold::Combine(d, term(FullLanes<T>{i + 3 * kLanes<T>}));
    }
    total = Fold::Merge(total,
                        Fold::FoldLanes(Fold::Combine(Fold::Combine(a, b), Fold::Combine(c, d))));
  }
  if (i == end) return total;

  Vec<T> rest = identity;
  ForEachVector<T>(i, end, [&](auto lanes) HWY_ATTR {
    rest = Fold::Combine(rest, lanes.Padded(term(lanes), Fold::kIdentity));
  });
  return Fold::Merge(total, Fold::FoldLanes(rest));
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
