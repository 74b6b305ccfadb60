// Products of 8-bit and 16-bit integers, and bytes in 32-bit lanes.
#if defined(DOPPIO_SIMD_INTEGERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_INTEGERS_INL_H_
#undef DOPPIO_SIMD_INTEGERS_INL_H_
#else
#define DOPPIO_SIMD_INTEGERS_INL_H_
#endif

#include "doppio/kernels/simd/vectors-inl.h"

// Names an intrinsic of the target's width. It is defined only for x86.
#undef DOPPIO_X86
#if HWY_TARGET == HWY_AVX3
#define DOPPIO_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define DOPPIO_X86(name) _mm256_##name
#elif HWY_TARGET == HWY_SSE4
#define DOPPIO_X86(name) _mm_##name
#endif

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// a * b, where a is from 0 to 32767 and b fits into 16 bits.
HWY_INLINE Vec<int32_t> MulShort(Vec<int32_t> a, Vec<int32_t> b) {
#ifdef DOPPIO_X86
  return Vec<int32_t>{DOPPIO_X86(madd_epi16)(a.raw, b.raw)};
#else
  return Mul(a, b);
#endif
}

// One byte for each of `lanes`, which may be of any element type.
template <class T, bool kFull>
HWY_INLINE Vec<T> LoadBytes(Lanes<T, kFull> lanes, const uint8_t* array) {
  const hn::Rebind<uint8_t, Tag<T>> bytes;
  if constexpr (kFull) return PromoteTo(Tag<T>(), LoadU(bytes, array + lanes.index));
  std::array<uint8_t, kLanes<T>> copy = {};
  std::copy_n(array + lanes.index, lanes.count, copy.data());
  return PromoteTo(Tag<T>(), LoadU(bytes, copy.data()));
}

// The values are from 0 to 255.
template <class T, bool kFull>
HWY_INLINE void StoreBytes(Lanes<T, kFull> lanes, Vec<int32_t> values, uint8_t* array) {
  const hn::Rebind<uint8_t, Tag<int32_t>> bytes;
  if constexpr (kFull) return StoreU(DemoteTo(bytes, values), bytes, array + lanes.index);
  std::array<uint8_t, kLanes<int32_t>> copy;
  StoreU(DemoteTo(bytes, values), bytes, copy.data());
  std::copy_n(copy.data(), lanes.count, array + lanes.index);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
