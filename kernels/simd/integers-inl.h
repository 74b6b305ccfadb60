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

// Saturates each value to a byte.
template <class T, bool kFull>
HWY_INLINE void StoreBytes(Lanes<T, kFull> lanes, Vec<int32_t> values, uint8_t* array) {
  const hn::Rebind<uint8_t, Tag<int32_t>> bytes;
  if constexpr (kFull) return StoreU(DemoteTo(bytes, values), bytes, array + lanes.index);
  std::array<uint8_t, kLanes<int32_t>> copy;
  StoreU(DemoteTo(bytes, values), bytes, copy.data());
  std::copy_n(copy.data(), lanes.count, array + lanes.index);
}

// The same for four whole vectors. AVX2 narrows them together in a third of the instructions.
HWY_INLINE void StoreBytes(const std::array<Vec<int32_t>, 4>& values, uint8_t* to) {
#if HWY_TARGET == HWY_AVX2
  const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(values[0].raw, values[1].raw),
                                            _mm256_packs_epi32(values[2].raw, values[3].raw));
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  StoreU(Vec<uint8_t>{_mm256_permutevar8x32_epi32(bytes, order)}, Tag<uint8_t>(), to);
#else
  DOPPIO_UNROLL
  for (int64_t i = 0; i < 4; ++i)
    StoreBytes(FullLanes<int32_t>{i * kLanes<int32_t>}, values[i], to);
#endif
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
