// The four arithmetic operations on vectors of any number type, for every device.
#if defined(DOPPIO_MAP_ARITHMETIC_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_MAP_ARITHMETIC_INL_H_
#undef DOPPIO_MAP_ARITHMETIC_INL_H_
#else
#define DOPPIO_MAP_ARITHMETIC_INL_H_
#endif

#include <type_traits>

#include "doppio/kernels/map/arithmetic.h"
#include "doppio/kernels/simd/vectors-inl.h"

#ifdef DOPPIO_GPU_CODE
#include "doppio/kernels/cuda/pack.cuh"
#endif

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

#ifdef DOPPIO_GPU_CODE
template <Arithmetic kArithmetic, class T>
__device__ __forceinline__ Pack<T> Combined(const Pack<T>& a, const Pack<T>& b) {
  return MapPack([](T left, T right) { return Apply<kArithmetic, T>(left, right); }, a, b);
}
#endif

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
