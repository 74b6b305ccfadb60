// Fast exp and log. They skip the special cases, which halves the work of Highway's versions.
// elementary-inl.h has those that cover the whole range.
#if defined(DOPPIO_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_MATH_INL_H_
#undef DOPPIO_SIMD_MATH_INL_H_
#else
#define DOPPIO_SIMD_MATH_INL_H_
#endif

#include <array>
#include <bit>
#include <limits>
#include <numbers>

#include "doppio/kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;

// One value for float, another for double.
template <class T, class Value>
constexpr Value ByPrecision(Value for_float, Value for_double) {
  return sizeof(T) == sizeof(float) ? for_float : for_double;
}

// 1 / first!, 1 / (first + 1)!, ...
template <class T, size_t kTerms>
constexpr std::array<T, kTerms> InverseFactorials(int first) {
  std::array<T, kTerms> factors = {};
  double factorial = 1;
  for (int n = 0; n < first + static_cast<int>(kTerms); factorial *= ++n) {
    if (n >= first) factors[n - first] = static_cast<T>(1 / factorial);
  }
  return factors;
}

// factors[0] + factors[1] x + ... Separate chains for even and odd terms halve the latency.
template <class V, class T, size_t kTerms>
HWY_INLINE V Polynomial(V x, const std::array<T, kTerms>& factors) {
  const V square = x * x;
  std::array<V, 2> chains;
  DOPPIO_UNROLL
  for (size_t done = 0; done < kTerms; ++done) {
    const size_t i = kTerms - 1 - done;
    chains[i % 2] = done < 2 ? Splat(factors[i]) : MulAdd(chains[i % 2], square, Splat(factors[i]));
  }
  return MulAdd(chains[1], x, chains[0]);
}

// Exp is accurate from -kExpLimit to kExpLimit.
template <class T>
constexpr T kExpLimit = ByPrecision<T, T>(86.5, 707);

// exp(x) = 2^n * exp(r), with |r| <= log(2) / 2 and a Taylor series accurate to 2e-7 in float.
// Returns 0 for a NaN, and where the result would be denormal, which is slow.
template <class V, class T = hn::TFromV<V>>
HWY_INLINE V Exp(V x) {
  // Adding this rounds to an integer, which ends up in the low bits of the mantissa.
  const V rounder = Splat(static_cast<T>(uint64_t{3} << (kMantissaBits<T> - 1)));
  const V rounded = MulAdd(x, Splat(std::numbers::log2e_v<T>), rounder);
  const V n = rounded - rounder;
  // log(2) in two parts, the first short enough for an exact product.
  constexpr T kHigh = 0x1.62ep-1;
  constexpr auto kLow = static_cast<T>(0x1.0bfbe8e7bcd5ep-15);
  const V r = NegMulAdd(n, Splat(kLow), NegMulAdd(n, Splat(kHigh), x));

  constexpr auto kSeries = InverseFactorials<T, ByPrecision<T>(6, 13)>(1);
  const V series = MulAdd(Polynomial(r, kSeries), r, Splat<T>(1));
  const Tag<hwy::MakeUnsigned<T>> bits;
  const auto scaled =
      BitCast(bits, series) + hn::ShiftLeft<kMantissaBits<T>>(BitCast(bits, rounded));
  return IfThenElseZero(x >= Splat(-kExpLimit<T>), BitCast(Tag<T>(), scaled));
}

// (exp(x) - 1 - x) / x^2, for |x| < 1 / 2.
template <class V, class T = hn::TFromV<V>>
HWY_INLINE V ExpRemainder(V x) {
  constexpr auto kSeries = InverseFactorials<T, ByPrecision<T>(8, 14)>(2);
  return Polynomial(x, kSeries);
}

// exp(x) - 1, to full precision near 0.
template <class V, class T = hn::TFromV<V>>
HWY_INLINE V ExpMinusOne(V x) {
  return IfThenElse(Abs(x) < Splat<T>(0.5), MulAdd(x * x, ExpRemainder(x), x),
                    Exp(x) - Splat<T>(1));
}

// For a positive, normal x = 2^n * m with m within a factor sqrt(2) of 1: n log(2) + 2 atanh(s),
// where s = (m - 1) / (m + 1). Anything else gives some finite number.
template <class V, class T = hn::TFromV<V>>
HWY_INLINE V Log(V x) {
  using Bits = hwy::MakeUnsigned<T>;
  const Tag<Bits> bits;
  constexpr auto kOne = std::bit_cast<Bits>(T{1});
  constexpr auto kCarry = kOne - std::bit_cast<Bits>(std::numbers::sqrt2_v<T> / 2);
  const auto exponent = hn::ShiftRight<kMantissaBits<T>>(BitCast(bits, x) + Splat(kCarry));
  const V m =
      BitCast(Tag<T>(), BitCast(bits, x) - hn::ShiftLeft<kMantissaBits<T>>(exponent) + Splat(kOne));
  // The last bit of this number is worth 1, so an OR and a subtraction convert an integer.
  constexpr auto kUnits = static_cast<T>(uint64_t{1} << kMantissaBits<T>);
  const V n = Or(BitCast(Tag<T>(), exponent), Splat(kUnits)) -
              Splat<T>(kUnits + (std::numeric_limits<T>::max_exponent - 1));

  constexpr auto kSeries = [] {
    std::array<T, ByPrecision<T>(5, 10)> factors = {};
    for (size_t i = 0; i < factors.size(); ++i) factors[i] = 2 / static_cast<T>(2 * i + 1);
    return factors;
  }();
  const V s = (m - Splat<T>(1)) / (m + Splat<T>(1));
  return MulAdd(Polynomial(s * s, kSeries), s, n * Splat(std::numbers::ln2_v<T>));
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
