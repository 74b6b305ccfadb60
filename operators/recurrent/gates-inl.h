// The sigmoid and the hyperbolic tangent, for the gates of recurrent cells.
#if defined(DOPPIO_RECURRENT_GATES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_RECURRENT_GATES_INL_H_
#undef DOPPIO_RECURRENT_GATES_INL_H_
#else
#define DOPPIO_RECURRENT_GATES_INL_H_
#endif

#include "doppio/kernels/simd/elementary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// exp(x) = power * (even + odd) / (even - odd), by a Pade approximant. A gate divides anyway, so
// this takes half the operations of Logistic and HyperbolicTangent, and is as accurate.
struct PadeExponential {
  V power;
  V even;
  V odd;
};

HWY_INLINE PadeExponential PadeExponentialOf(V unbounded) {
  const V x = Clamped(unbounded, -80, 80);
  // Adding this leaves the biased exponent of the power in the low bits.
  const V rounder = F32(0x1.8p23F + 127);
  const V rounded = MulAdd(x, F32(std::numbers::log2e_v<float>), rounder);
  const V n = rounded - rounder;
  // log(2) in two parts, the first short enough for an exact product.
  const V r = NegMulAdd(n, F32(0x1.0bfbe8p-15F), NegMulAdd(n, F32(0x1.62ep-1F), x));
  const V square = r * r;
  return {BitCast(Tag<float>(), hn::ShiftLeft<23>(BitCast(Tag<uint32_t>(), rounded))),
          MulAdd(square, F32(0.1F), F32(1)), r * MulAdd(square, F32(1 / 120.0F), F32(0.5F))};
}

HWY_INLINE V SigmoidGate(V x) {
  const PadeExponential e = PadeExponentialOf(x);
  const V numerator = e.power * (e.even + e.odd);
  return numerator / (numerator + (e.even - e.odd));
}

HWY_INLINE V TanhGate(V x) {
  const PadeExponential e = PadeExponentialOf(x + x);
  const V less = e.power - F32(1);
  const V more = e.power + F32(1);
  return MulAdd(less, e.even, more * e.odd) / MulAdd(more, e.even, less * e.odd);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
