#include <cmath>

#include "doppio/operators/norm/lrn.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/norm/lrn_cpu.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "doppio/kernels/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_INLINE Vec<float> Power(Vec<float> base, float exponent) {
  const Tag<float> d;
  // Highway's Log needs a positive finite number, and its Exp a result in range.
  if (hn::AllTrue(d, hn::And(hn::Gt(base, hn::Zero(d)), hn::IsFinite(base)))) {
    if (exponent == -0.75F) {  // That of nearly every net.
      const Vec<float> root = hn::Sqrt(base);
      return hn::Div(Splat(1.0F), hn::Mul(root, hn::Sqrt(root)));
    }
    const Vec<float> logarithm = hn::Mul(hn::Log(d, base), Splat(exponent));
    if (hn::AllTrue(d, hn::Lt(hn::Abs(logarithm), Splat(80.0F)))) return hn::Exp(d, logarithm);
  }
  return LaneByLane<float>(base, Splat(exponent), [](float b, float e) { return std::pow(b, e); });
}

// Normalises the `length` elements at `offset`. The window of element i is the `count` values
// from window[i] on, `step` apart.
HWY_FLATTEN void Normalize(const LRN::Params params, const Buffers& io, int64_t offset,
                           int64_t length, const float* window, int64_t count, int64_t step) {
  const float* x = io.in<float>(0) + offset;
  float* y = io.out<float>(0) + offset;
  float* scales = io.outputs.size() > 1 ? io.out<float>(1) + offset : nullptr;
  ForEachVector<float>(0, length, [&](auto lanes) HWY_ATTR {
    Vec<float> squares = Splat(0.0F);
    for (int64_t k = 0; k < count; ++k) {
      const Vec<float> neighbour = lanes.Load(window + k * step);
      squares = hn::MulAdd(neighbour, neighbour, squares);
    }
    const Vec<float> scale = hn::MulAdd(squares, Splat(params.weight), Splat(params.bias));
    if (scales != nullptr) lanes.Store(scale, scales);
    lanes.Store(hn::Mul(lanes.Load(x), Power(lanes.Padded(scale, 1), -params.beta)), y);
  });
}

// Channels are planes, and the neighbouring ones are read where they lie.
Kernel PlanesKernel(const LRN::Params& params) {
  return {"planes", [params](const Buffers& io) HWY_ATTR {
            const int64_t channels = params.x.channels;
            const int64_t area = params.x.inner;
            ParallelForDynamic(params.x.outer * channels, 4 * area, [&](Share share) HWY_ATTR {
              for (int64_t plane = share.begin; plane < share.end; ++plane) {
                const int64_t before = std::min(params.reach, plane % channels);
                const int64_t after = std::min(params.reach, channels - 1 - plane % channels);
                Normalize(params, io, plane * area, area, io.in<float>(0) + (plane - before) * area,
                          before + 1 + after, area);
              }
            });
          }};
}

// Channels are contiguous. Each pixel's are copied between zeros, so that no window is cut short.
Kernel PixelsKernel(const LRN::Params& params, int threads) {
  const int64_t channels = params.x.channels;
  const size_t worker_bytes = internal::AlignUp((channels + 2 * params.reach) * sizeof(float));
  const auto run = [=](const Buffers& io) HWY_ATTR {
    ParallelForDynamic(params.x.outer, 4 * channels, [&](Share share) HWY_ATTR {
      auto* padded = reinterpret_cast<float*>(io.scratch + share.worker * worker_bytes);
      std::fill_n(padded, channels + 2 * params.reach, 0.0F);
      for (int64_t pixel = share.begin; pixel < share.end; ++pixel) {
        std::copy_n(io.in<float>(0) + pixel * channels, channels, padded + params.reach);
        Normalize(params, io, pixel * channels, channels, padded, 2 * params.reach + 1, 1);
      }
    });
  };
  return {"pixels", run, worker_bytes * threads};
}

Kernel LrnKernel(const LRN::Params& params, int threads) {
  return params.x.inner > 1 ? PlanesKernel(params) : PixelsKernel(params, threads);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(LrnKernel);

Kernel LRN::Cpu(const Params& params, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(LrnKernel)(params, cpu.threads);
}

}  // namespace doppio::ops
#endif
