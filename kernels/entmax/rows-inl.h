// The entmax family is written once, over a row type R: lane_rows-inl.h for the CPU, and
// kernels/softmax/group_row.cuh for the GPU. All of R's values are vectors, so a function need not
// know whether the lanes are different rows or parts of one. A logit of -infinity is "masked", and
// the "support" is the entries whose probability is not 0. R has:
//   - `values`: logits padded with -infinity, or probabilities padded with 0; then the result.
//   - `other`: a second input, such as dY. It may be overwritten, like the two arrays in `spare`.
//   - `parameter` and `extra`: each row's alpha or budget, and a second scalar input.
#if defined(DOPPIO_ENTMAX_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_ROWS_INL_H_
#undef DOPPIO_ENTMAX_ROWS_INL_H_
#else
#define DOPPIO_ENTMAX_ROWS_INL_H_
#endif

#include <limits>

#include "doppio/kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
template <class T>
constexpr T kMinNormal = std::numeric_limits<T>::min();

template <class T>
HWY_INLINE bool Any(Mask<T> mask) {
  return !AllFalse(Tag<T>(), mask);
}

// NaN where `invalid` and 0 elsewhere, to be added to a result.
template <class T>
HWY_INLINE Vec<T> NaNWhere(Mask<T> invalid) {
  return IfThenElseZero(invalid, Splat(std::numeric_limits<T>::quiet_NaN()));
}

// Returns each row's smallest element for which `accepts` holds, by bisection and without sorting.
// `accepts` must be monotonic: false up to some value and true from there on. `rejected` and
// `accepted` are the initial bounds; a row where they are NaN is skipped.
template <class R, class Accepts, class T = typename R::Element>
HWY_INLINE Vec<T> SmallestAccepted(const R& rows, Vec<T> rejected, Vec<T> accepted,
                                   const Accepts& accepts) {
  using V = Vec<T>;
  const V* x = rows.values;
  const auto between = [&](int64_t i, T otherwise) HWY_ATTR {
    return IfThenElse(And(x[i] > rejected, x[i] < accepted), x[i], Splat(otherwise));
  };
  while (true) {
    const V low = rows.RowMin([&](int64_t i) HWY_ATTR { return between(i, kInfinity<T>); });
    const V high = rows.RowMax([&](int64_t i) HWY_ATTR { return between(i, -kInfinity<T>); });
    const Mask<T> open = low <= high;
    if (!Any<T>(open)) break;
    const V middle = Min(Max(low * Splat<T>(0.5) + high * Splat<T>(0.5), low), high);
    const Mask<T> passes = accepts(middle);
    accepted = IfThenElse(And(open, passes), middle, accepted);
    rejected = IfThenElse(AndNot(passes, open), middle, rejected);
  }
  return rows.RowMin(
      [&](int64_t i) HWY_ATTR { return IfThenElse(x[i] >= accepted, x[i], Splat(kInfinity<T>)); });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
