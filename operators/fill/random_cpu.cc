// Each element's bits are the Threefry-2x32 cipher (Salmon and others, 2011) of its index. A
// generator with no state can be vectorised and split among threads without changing a number.
#include <numbers>

#include "doppio/operators/fill/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/fill/random_cpu.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "doppio/operators/simd/map-inl.h"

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

void FillUniform(int64_t count, float min, float max, uint64_t key, float* y) {
  RequireOrdered(min, max);
  Map<float>(count, [=](auto lanes) HWY_ATTR {
    // Weighing the ends cannot overflow, as max - min could; clamping undoes the rounding.
    const Vec<float> t = Fraction(Threefry(key, lanes.index).low);
    const Vec<float> value = hn::MulAdd(t, Splat(max), hn::NegMulAdd(t, Splat(min), Splat(min)));
    lanes.Store(hn::Clamp(value, Splat(min), Splat(max)), y);
  });
}

// The Box-Muller transform.
void FillGaussian(int64_t count, float mean, float deviation, uint64_t key, float* y) {
  Map<float>(count, [=](auto lanes) HWY_ATTR {
    const Tag<float> d;
    const Words words = Threefry(key, lanes.index);
    const Vec<float> logarithm = hn::Log(d, hn::Sub(Splat(1.0F), Fraction(words.low)));
    const Vec<float> radius = hn::Sqrt(hn::Abs(hn::Add(logarithm, logarithm)));
    const Vec<float> angle = hn::Mul(Fraction(words.high), Splat(2 * std::numbers::pi_v<float>));
    lanes.Store(hn::MulAdd(hn::Mul(radius, hn::Cos(d, angle)), Splat(deviation), Splat(mean)), y);
  });
}

Kernel RandomKernel(const RandomFill::Plan& plan) {
  return {"threefry", [plan](const Buffers& io) HWY_ATTR {
            const bool from_inputs = io.inputs.size() == 3;
            const auto fill = plan.distribution == RandomFill::Plan::Distribution::kUniform
                                  ? FillUniform
                                  : FillGaussian;
            fill(plan.count, from_inputs ? *io.in<float>(1) : plan.first,
                 from_inputs ? *io.in<float>(2) : plan.second, io.random_key, io.out<float>(0));
          }};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(RandomKernel);

Kernel RandomFill::Cpu(const Plan& plan, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(RandomKernel)(plan);
}

}  // namespace doppio::ops
#endif
