// The element-wise formulas, for every device.
#if defined(DOPPIO_ELEMENTWISE_FORMULAS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ELEMENTWISE_FORMULAS_INL_H_
#undef DOPPIO_ELEMENTWISE_FORMULAS_INL_H_
#else
#define DOPPIO_ELEMENTWISE_FORMULAS_INL_H_
#endif

#include <type_traits>

#include "doppio/operators/elementwise/arithmetic.h"
#include "doppio/operators/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Traps on nothing: lanes past the end divide by zero, and the lowest number over -1 overflows.
template <class T>
constexpr T IntegerQuotient(T a, T b) {
  if (b == -1) return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));
  return b == 0 ? 0 : a / b;
}

template <Arithmetic kArithmetic, class T>
HWY_INLINE Vec<T> Apply(Vec<T> a, Vec<T> b) {
  if constexpr (kArithmetic == Arithmetic::kAdd) {
    return hn::Add(a, b);
  } else if constexpr (kArithmetic == Arithmetic::kSub) {
    return hn::Sub(a, b);
  } else if constexpr (kArithmetic == Arithmetic::kMul) {
    return hn::Mul(a, b);
  } else if constexpr (std::is_floating_point_v<T>) {
    return hn::Div(a, b);
  } else {
    return LaneByLane<T>(a, b, [](T x, T y) { return IntegerQuotient(x, y); });
  }
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
