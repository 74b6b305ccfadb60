#include "doppio/operators/cuda/map.cuh"
#include "doppio/operators/fill/bounds.h"
#include "doppio/operators/fill/fill_kernels.h"
#include "doppio/operators/fill/threefry-inl.h"

namespace doppio::ops::cuda {

template <class Bits>
void FillBits(const Queue& queue, int64_t count, Bits value, const Bits* given, Bits* y) {
  Map<Bits>(queue, count, [=] __device__(StretchOf<Bits> at) {
    at.Store(Pack<Bits>::Filled(given != nullptr ? *given : value), y);
  });
}

template void FillBits(const Queue&, int64_t, uint8_t, const uint8_t*, uint8_t*);
template void FillBits(const Queue&, int64_t, uint16_t, const uint16_t*, uint16_t*);
template void FillBits(const Queue&, int64_t, uint32_t, const uint32_t*, uint32_t*);
template void FillBits(const Queue&, int64_t, uint64_t, const uint64_t*, uint64_t*);

void FillUniform(const Queue& queue, int64_t count, Bound min, Bound max, uint64_t key, float* y) {
  const FaultSink faults = queue.faults;
  Map<float>(queue, count, [=] __device__(StretchOf<float> at) {
    const float low = min.given != nullptr ? *min.given : min.value;
    const float high = max.given != nullptr ? *max.given : max.value;
    if (at.index == 0 && !AreOrdered(low, high)) {
      Report(faults, 0, std::bit_cast<int32_t>(low), std::bit_cast<int32_t>(high));
    }
    at.Store(
        Pack<float>::Of([&](int e) { return Uniform(Threefry(key, at.index + e), low, high); }), y);
  });
}

void FillGaussian(const Queue& queue, int64_t count, float mean, float deviation, uint64_t key,
                  float* y) {
  Map<float>(queue, count, [=] __device__(StretchOf<float> at) {
    const auto log = [](float x) { return logf(x); };
    const auto cosine = [](float turns) { return cospif(2 * turns); };
    at.Store(Pack<float>::Of([&](int e) {
               return Gaussian(Threefry(key, at.index + e), mean, deviation, log, cosine);
             }),
             y);
  });
}

}  // namespace doppio::ops::cuda
