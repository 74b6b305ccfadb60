#include "doppio/operators/norm/batch_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/norm/batch_norm_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

Kernel BatchNormKernel(const SpatialBN::Plan& plan) {
  const BroadcastWalk walk(plan.x.shape(), plan.x.shape(), plan.x.channel_shape());
  const auto run = [walk, plan](const Buffers& io) HWY_ATTR {
    auto* factor = reinterpret_cast<float*>(io.scratch);
    ForEachVector<float>(0, plan.x.channels, [&](auto lanes) HWY_ATTR {
      const Vec<float> variance = hn::Add(lanes.Load(io.in<float>(4)), Splat(plan.epsilon));
      lanes.Store(hn::Div(lanes.Load(io.in<float>(1)), hn::Sqrt(variance)), factor);
    });
    // Folding the mean into the bias would save a subtraction, but cancel badly when it is large.
    Map<float>(walk, [factor, x = io.in<float>(0), bias = io.in<float>(2), mean = io.in<float>(3),
                      y = io.out<float>(0)](auto at) HWY_ATTR {
      at.Store(hn::MulAdd(hn::Sub(at.Full(x), at.B(mean)), at.B(factor), at.B(bias)), y);
    });
  };
  return {"per-channel", run, plan.x.channels * sizeof(float)};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(BatchNormKernel);

Kernel SpatialBN::Cpu(const Plan& plan, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(BatchNormKernel)(plan);
}

}  // namespace doppio::ops
#endif
