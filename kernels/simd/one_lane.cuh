// Makes a GPU thread look like a SIMD target with one lane. It defines the part of Highway's API
// that the *-inl.h files use through vectors-inl.h, so that their maths compiles for CUDA too.
#pragma once

#include <bit>
#include <cmath>
#include <type_traits>

#include "doppio/kernels/cuda/kernel.cuh"

#define HWY_NAMESPACE cuda
#define HWY_BEFORE_NAMESPACE() static_assert(true)
#define HWY_AFTER_NAMESPACE() static_assert(true)
// Everything is inlined: an array that is passed to a real call moves to local memory.
#define HWY_INLINE __device__ __forceinline__
#define HWY_NOINLINE HWY_INLINE
#define HWY_FLATTEN
#define HWY_ATTR

namespace doppio::ops::cuda {

namespace hn = cuda;
namespace hwy = cuda;

template <class T>
struct Tag {};
template <class T>
using Vec = T;
template <class V>
using TFromV = V;
template <class T>
using Mask = bool;
template <class T>
using MakeUnsigned = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// Integers wrap around, as they do in a vector.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, MakeUnsigned<T>, T>;

// clang-format off
template <class T> HWY_INLINE T Splat(T value) { return value; }
template <class T> HWY_INLINE T Iota(Tag<T>, int first) { return static_cast<T>(first); }
template <class T, class From> HWY_INLINE T BitCast(Tag<T>, From v) { return std::bit_cast<T>(v); }
template <class T, class From> HWY_INLINE T ConvertTo(Tag<T>, From v) { return static_cast<T>(v); }

template <class T> HWY_INLINE T Add(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
template <class T> HWY_INLINE T Sub(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
template <class T> HWY_INLINE T Mul(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
template <class T> HWY_INLINE T Div(T a, T b) { return a / b; }
template <class T> HWY_INLINE T Neg(T a) { return T(-Wrapping<T>(a)); }
template <class T> HWY_INLINE T MulAdd(T a, T b, T c) { return std::fma(a, b, c); }
template <class T> HWY_INLINE T NegMulAdd(T a, T b, T c) { return std::fma(-a, b, c); }
template <class T> HWY_INLINE T Min(T a, T b) { return std::fmin(a, b); }
template <class T> HWY_INLINE T Max(T a, T b) { return std::fmax(a, b); }
template <class T> HWY_INLINE T Abs(T a) { return std::fabs(a); }
template <class T> HWY_INLINE T Sqrt(T a) { return std::sqrt(a); }
template <class T> HWY_INLINE T Floor(T a) { return std::floor(a); }
template <class T> HWY_INLINE T Ceil(T a) { return std::ceil(a); }
template <class T> HWY_INLINE T Round(T a) { return std::rint(a); }
template <class T> HWY_INLINE bool IsFinite(T a) { return std::isfinite(a); }

template <class T> HWY_INLINE T Xor(T a, T b) { return a ^ b; }
template <int kBits, class T> HWY_INLINE T ShiftLeft(T a) { return a << kBits; }
template <int kBits, class T> HWY_INLINE T ShiftRight(T a) { return a >> kBits; }
template <int kBits> HWY_INLINE uint32_t RotateRight(uint32_t a) { return a >> kBits | a << (32 - kBits); }

HWY_INLINE bool Not(bool a) { return !a; }
HWY_INLINE bool And(bool a, bool b) { return a && b; }
HWY_INLINE bool AndNot(bool a, bool b) { return !a && b; }
template <class T> HWY_INLINE T IfThenElse(bool mask, T yes, T no) { return mask ? yes : no; }
template <class T> HWY_INLINE T IfThenElseZero(bool mask, T yes) { return mask ? yes : T{0}; }
template <class T> HWY_INLINE T IfThenZeroElse(bool mask, T no) { return mask ? T{0} : no; }
// clang-format on

template <class T>
HWY_INLINE T Or(T a, T b) {
  return std::bit_cast<T>(std::bit_cast<MakeUnsigned<T>>(a) | std::bit_cast<MakeUnsigned<T>>(b));
}

// Votes across the warp, so that its threads branch together and can still shuffle.
template <class T>
HWY_INLINE bool AllFalse(Tag<T>, bool mask) {
  return __any_sync(kFullMask, mask) == 0;
}

template <class T, class Function>
HWY_INLINE T LaneByLane(T a, T b, const Function& function) {
  return function(a, b);
}

}  // namespace doppio::ops::cuda
