#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/simd/threefry-inl.h"
#include "doppio/operators/fill/bounds.h"
#include "doppio/operators/fill/fill_kernels.h"

namespace doppio::ops::cuda {

void FillUniform(const Queue& queue, int64_t count, Bound min, Bound max, uint64_t key, float* y) {
  const FaultSink faults = queue.faults;
  Map<float>(queue, count, [=] __device__(PackRange<float> at) {
    const float low = min.given != nullptr ? *min.given : min.value;
    const float high = max.given != nullptr ? *max.given : max.value;
    if (at.index == 0 && !AreOrdered(low, high)) {
      ReportFault(faults, 0, std::bit_cast<int32_t>(low), std::bit_cast<int32_t>(high));
    }
    at.Store(
        Pack<float>::Of([&](int e) { return Uniform(Threefry(key, at.index + e), low, high); }), y);
  });
}

void FillGaussian(const Queue& queue, int64_t count, float mean, float deviation, uint64_t key,
                  float* y) {
  Map<float>(queue, count, [=] __device__(PackRange<float> at) {
    const auto log = [](float x) { return logf(x); };
    const auto cosine = [](float turns) { return cospif(2 * turns); };
    at.Store(Pack<float>::Of([&](int e) {
               return Gaussian(Threefry(key, at.index + e), mean, deviation, log, cosine);
             }),
             y);
  });
}

}  // namespace doppio::ops::cuda
