// Counter-based random numbers: an element's bits are Threefry-2x32 (Salmon and others, 2011) of
// its index. With no state, any split among lanes, threads or devices gives the same numbers.
#if defined(DOPPIO_SIMD_THREEFRY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_THREEFRY_INL_H_
#undef DOPPIO_SIMD_THREEFRY_INL_H_
#else
#define DOPPIO_SIMD_THREEFRY_INL_H_
#endif

#include <array>

#include "doppio/kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

struct RandomBits {
  Vec<uint32_t> low;
  Vec<uint32_t> high;
};

template <int... kRotations>
HWY_INLINE void Rounds(RandomBits& words) {
  ((words.low = hn::Add(words.low, words.high),
    words.high = hn::Xor(hn::RotateRight<32 - kRotations>(words.high), words.low)),
   ...);
}

// The bits of the lanes from `index` on: a multiple of the lane count, so no low word overflows.
HWY_INLINE RandomBits Threefry(uint64_t key, int64_t index) {
  const auto key_low = static_cast<uint32_t>(key);
  const auto key_high = static_cast<uint32_t>(key >> 32);
  const std::array<uint32_t, 3> keys = {key_low, key_high, key_low ^ key_high ^ 0x1bd11bdaU};
  RandomBits words = {hn::Add(hn::Iota(Tag<uint32_t>(), 0), Splat(static_cast<uint32_t>(index))),
                      Splat(static_cast<uint32_t>(index >> 32))};
  const auto add_keys = [&](uint32_t step) HWY_ATTR {
    words.low = hn::Add(words.low, Splat(keys[step % 3]));
    words.high = hn::Add(words.high, Splat(keys[(step + 1) % 3] + step));
  };
  add_keys(0);
  DOPPIO_UNROLL
  for (uint32_t step = 1; step <= 5; ++step) {
    if (step % 2 == 1) {
      Rounds<13, 15, 26, 6>(words);
    } else {
      Rounds<17, 29, 16, 24>(words);
    }
    add_keys(step);
  }
  return words;
}

// In [0, 1), from the upper 24 bits.
HWY_INLINE Vec<float> UnitFloat(Vec<uint32_t> bits) {
  const Vec<int32_t> upper = hn::BitCast(Tag<int32_t>(), hn::ShiftRight<8>(bits));
  return hn::Mul(hn::ConvertTo(Tag<float>(), upper), Splat(0x1p-24F));
}

// Interpolates, because max - min could overflow. The clamp removes any rounding past the bounds.
HWY_INLINE Vec<float> Uniform(RandomBits words, float min, float max) {
  const Vec<float> t = UnitFloat(words.low);
  const Vec<float> value = MulAdd(t, Splat(max), NegMulAdd(t, Splat(min), Splat(min)));
  return Min(Max(value, Splat(min)), Splat(max));
}

// The Box-Muller transform. The device supplies `log(x)`, and `cosine(t)`, which is cos(2 pi t).
template <class Log, class CosineOfTurns>
HWY_INLINE Vec<float> Gaussian(RandomBits words, float mean, float deviation, const Log& log,
                               const CosineOfTurns& cosine) {
  const Vec<float> logarithm = log(Splat(1.0F) - UnitFloat(words.low));
  const Vec<float> radius = Sqrt(Abs(logarithm + logarithm));
  return MulAdd(radius * cosine(UnitFloat(words.high)), Splat(deviation), Splat(mean));
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
