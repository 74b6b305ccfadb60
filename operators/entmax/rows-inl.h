// The entmax family is written once, over a type R of rows: lane_rows-inl.h has the CPU's, and
// cuda/team_rows.cuh the GPU's. The arrays of R hold vectors, and so does a value that belongs to a
// row, so a function need not know whether the lanes are different rows or parts of one.
#if defined(DOPPIO_ENTMAX_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_ROWS_INL_H_
#undef DOPPIO_ENTMAX_ROWS_INL_H_
#else
#define DOPPIO_ENTMAX_ROWS_INL_H_
#endif

#include <limits>

#include "doppio/operators/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
template <class T>
constexpr T kLeastNormal = std::numeric_limits<T>::min();

template <class T>
HWY_INLINE bool Any(Mask<T> mask) {
  return !AllFalse(Tag<T>(), mask);
}

// To be added to a result: NaN where `spoiled`, and 0 elsewhere.
template <class T>
HWY_INLINE Vec<T> NaNWhere(Mask<T> spoiled) {
  return IfThenElseZero(spoiled, Splat(std::numeric_limits<T>::quiet_NaN()));
}

// The least element of each row that `accepts`, found without sorting: by bisection on the values
// between the elements that are still in doubt. It must accept whatever exceeds an accepted value.
// `rejected` and `accepted` are known to be so; there is nothing to find where they are NaN.
template <class R, class Accepts, class T = typename R::Element>
HWY_INLINE Vec<T> LeastAccepted(const R& rows, Vec<T> rejected, Vec<T> accepted,
                                const Accepts& accepts) {
  using V = Vec<T>;
  const V* x = rows.values;
  const auto in_doubt = [&](int64_t i, T otherwise) HWY_ATTR {
    return IfThenElse(And(x[i] > rejected, x[i] < accepted), x[i], Splat(otherwise));
  };
  while (true) {
    const V low = rows.Least([&](int64_t i) HWY_ATTR { return in_doubt(i, kInfinity<T>); });
    const V high = rows.Greatest([&](int64_t i) HWY_ATTR { return in_doubt(i, -kInfinity<T>); });
    const Mask<T> open = low <= high;
    if (!Any<T>(open)) break;
    const V middle = Min(Max(low * Splat<T>(0.5) + high * Splat<T>(0.5), low), high);
    const Mask<T> passes = accepts(middle);
    accepted = IfThenElse(And(open, passes), middle, accepted);
    rejected = IfThenElse(AndNot(passes, open), middle, rejected);
  }
  return rows.Least(
      [&](int64_t i) HWY_ATTR { return IfThenElse(x[i] >= accepted, x[i], Splat(kInfinity<T>)); });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
