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
  return {"threefry", [draws](const Buffers& io) HWY_ATTR {
            Map<uint32_t>(draws.count, [min = static_cast<uint32_t>(draws.min),
                                        span = static_cast<uint32_t>(draws.max - draws.min),
                                        key = io.random_key,
                                        y = io.out<uint32_t>(0)](auto lanes) HWY_ATTR {
              const RandomBits bits = Threefry(key, lanes.index);
              std::array<uint32_t, kLanes<uint32_t>> low;
              std::array<uint32_t, kLanes<uint32_t>> high;
              hn::StoreU(bits.low, Tag<uint32_t>(), low.data());
              hn::StoreU(bits.high, Tag<uint32_t>(), high.data());
              // The range is span + 1, which may not fit into 32 bits.
              const auto scaled = [span](uint32_t x) { return uint64_t{x} * span + x; };
#pragma omp simd
              for (int64_t i = 0; i < kLanes<uint32_t>; ++i)
                high[i] =
                    min + static_cast<uint32_t>((scaled(high[i]) + (scaled(low[i]) >> 32)) >> 32);
              lanes.Store(LoadU(Tag<uint32_t>(), high.data()), y);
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
