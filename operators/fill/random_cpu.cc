#include <numbers>

#include "doppio/operators/fill/draws.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/fill/random_cpu.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "doppio/kernels/simd/map-inl.h"
#include "doppio/kernels/simd/threefry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

void FillUniform(int64_t count, float min, float max, uint64_t key, float* y) {
  RequireOrdered(min, max);
  Map<float>(count, [=](auto lanes) HWY_ATTR {
    lanes.Store(Uniform(Threefry(key, lanes.index), min, max), y);
  });
}

void FillGaussian(int64_t count, float mean, float deviation, uint64_t key, float* y) {
  const auto log = [](Vec<float> x) HWY_ATTR { return hn::Log(Tag<float>(), x); };
  const auto cosine = [](Vec<float> turns) HWY_ATTR {
    return hn::Cos(Tag<float>(), turns * Splat(2 * std::numbers::pi_v<float>));
  };
  Map<float>(count, [=](auto lanes) HWY_ATTR {
    lanes.Store(Gaussian(Threefry(key, lanes.index), mean, deviation, log, cosine), y);
  });
}

// Scales 64 random bits to the range, so no number is likelier than another by more than 2^-32.
Kernel IntegerKernel(const IntegerDraws& draws) {
  const auto scaled = [draws](uint32_t low, uint32_t high) {
    const uint64_t range = draws.max - draws.min + 1;
    return static_cast<uint32_t>(draws.min + ((high * range + (low * range >> 32)) >> 32));
  };
  return {"threefry", [=](const Buffers& io) HWY_ATTR {
            Map<uint32_t>(draws.count,
                          [=, key = io.random_key, y = io.out<uint32_t>(0)](auto lanes) HWY_ATTR {
                            const RandomBits bits = Threefry(key, lanes.index);
                            std::array<uint32_t, kLanes<uint32_t>> low;
                            std::array<uint32_t, kLanes<uint32_t>> high;
                            hn::StoreU(bits.low, Tag<uint32_t>(), low.data());
                            hn::StoreU(bits.high, Tag<uint32_t>(), high.data());
                            for (int64_t i = 0; i < lanes.count; ++i)
                              y[lanes.index + i] = scaled(low[i], high[i]);
                          });
          }};
}

Kernel RandomKernel(const RandomFill::Params& params) {
  return {"threefry", [params](const Buffers& io) HWY_ATTR {
            const bool from_inputs = io.inputs.size() == 3;
            const auto fill =
                params.distribution == Distribution::kUniform ? FillUniform : FillGaussian;
            fill(params.count, from_inputs ? *io.in<float>(1) : params.first,
                 from_inputs ? *io.in<float>(2) : params.second, io.random_key, io.out<float>(0));
          }};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(RandomKernel);
HWY_EXPORT(IntegerKernel);

Kernel UniformIntFill::Cpu(const IntegerDraws& draws, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(IntegerKernel)(draws);
}

Kernel RandomFill::Cpu(const Params& params, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(RandomKernel)(params);
}

}  // namespace doppio::ops
#endif
