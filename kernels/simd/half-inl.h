// Converts vectors between float32 and the 16-bit types, Float16 and BFloat16.
#if defined(DOPPIO_SIMD_HALF_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_HALF_INL_H_
#undef DOPPIO_SIMD_HALF_INL_H_
#else
#define DOPPIO_SIMD_HALF_INL_H_
#endif

#include <fp16.h>

#include "doppio/kernels/simd/lanes-inl.h"
#include "doppio/runtime/tensor/half.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// On other targets Highway emulates float16, and mishandles its infinities and NaNs.
constexpr bool kConvertsFloat16 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;

// ToFloat on each lane of `bits`, which holds the bits of a Float16 or BFloat16.
template <class Half, class D, class Bits>
HWY_INLINE hn::Vec<D> Widen(D floats, Bits bits) {
  if constexpr (std::is_same_v<Half, BFloat16>) {
    return BitCast(floats, hn::ShiftLeft<16>(PromoteTo(hn::Rebind<uint32_t, D>(), bits)));
  } else if constexpr (kConvertsFloat16) {
    return PromoteTo(floats, BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
  } else {
    std::array<uint16_t, hn::MaxLanes(D())> halves;
    std::array<float, hn::MaxLanes(D())> values;
    StoreU(bits, hn::Rebind<uint16_t, D>(), halves.data());
    for (size_t i = 0; i < values.size(); ++i) values[i] = fp16_ieee_to_fp32_value(halves[i]);
    return LoadU(floats, values.data());
  }
}

// RoundTo on one full vector of elements.
template <class Half>
HWY_INLINE void StoreRounded(const float* from, Half* to) {
  const hn::Rebind<uint16_t, Tag<float>> halves;
  const Vec<float> values = LoadU(Tag<float>(), from);
  if constexpr (std::is_same_v<Half, BFloat16>) {
    const auto bits = BitCast(Tag<uint32_t>(), values);
    const auto odd = And(hn::ShiftRight<16>(bits), Splat(1U));
    const auto rounded = IfThenElse(RebindMask(Tag<uint32_t>(), IsNaN(values)),
                                    Or(bits, Splat(1U << 22)), bits + odd + Splat(0x7fffU));
    StoreU(DemoteTo(halves, BitCast(Tag<int32_t>(), hn::ShiftRight<16>(rounded))), halves,
           &to->bits);
  } else if constexpr (kConvertsFloat16) {
    const hn::Rebind<hwy::float16_t, Tag<float>> narrow;
    StoreU(BitCast(halves, DemoteTo(narrow, values)), halves, &to->bits);
  } else {
    for (int64_t i = 0; i < kLanes<float>; ++i) to[i].bits = fp16_ieee_from_fp32_value(from[i]);
  }
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
