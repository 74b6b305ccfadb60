// Each element's bits are the Threefry-2x32 cipher (Salmon and others, 2011) of its index. A
// generator with no state can be split among lanes, threads and devices without changing a number.
#if defined(DOPPIO_FILL_THREEFRY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_FILL_THREEFRY_INL_H_
#undef DOPPIO_FILL_THREEFRY_INL_H_
#else
#define DOPPIO_FILL_THREEFRY_INL_H_
#endif

#include <array>

#include "doppio/operators/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

struct Words {
  Vec<uint32_t> low;
  Vec<uint32_t> high;
};

template <int... kRotations>
HWY_INLINE void Rounds(Words& words) {
  ((words.low = hn::Add(words.low, words.high),
    words.high = hn::Xor(hn::RotateRight<32 - kRotations>(words.high), words.low)),
   ...);
}

// For the lanes from `index` on. That is a multiple of their number, so no lane carries.
HWY_INLINE Words Threefry(uint64_t key, int64_t index) {
  const auto key_low = static_cast<uint32_t>(key);
  const auto key_high = static_cast<uint32_t>(key >> 32);
  const std::array<uint32_t, 3> keys = {key_low, key_high, key_low ^ key_high ^ 0x1bd11bdaU};
  Words words = {hn::Add(hn::Iota(Tag<uint32_t>(), 0), Splat(static_cast<uint32_t>(index))),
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
HWY_INLINE Vec<float> Fraction(Vec<uint32_t> bits) {
  const Vec<int32_t> upper = hn::BitCast(Tag<int32_t>(), hn::ShiftRight<8>(bits));
  return hn::Mul(hn::ConvertTo(Tag<float>(), upper), Splat(0x1p-24F));
}

// Weighing the ends cannot overflow, as max - min could; clamping undoes the rounding.
HWY_INLINE Vec<float> Uniform(Words words, float min, float max) {
  const Vec<float> t = Fraction(words.low);
  const Vec<float> value = MulAdd(t, Splat(max), NegMulAdd(t, Splat(min), Splat(min)));
  return Min(Max(value, Splat(min)), Splat(max));
}

// The Box-Muller transform, with the device's own logarithm and its cosine of a share of a turn.
template <class Log, class CosineOfTurns>
HWY_INLINE Vec<float> Gaussian(Words words, float mean, float deviation, const Log& log,
                               const CosineOfTurns& cosine) {
  const Vec<float> logarithm = log(Splat(1.0F) - Fraction(words.low));
  const Vec<float> radius = Sqrt(Abs(logarithm + logarithm));
  return MulAdd(radius * cosine(Fraction(words.high)), Splat(deviation), Splat(mean));
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
