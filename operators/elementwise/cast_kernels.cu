// A number is read into float, double or int64, whichever holds it exactly, and converted from
// there. So three kernels serve all pairs of types, and nothing is rounded more often than on the
// CPU.
#include "doppio/kernels/cuda/any_float.cuh"
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/operators/elementwise/cast_kernels.h"
#include "doppio/operators/elementwise/converted.h"

namespace doppio::ops::cuda {
namespace {

template <class To, class From>
__device__ __forceinline__ To CastNumber(From x) {
  if constexpr (internal::kIsHalf<To>) {
    return Narrow<To>(static_cast<float>(x));
  } else {
    return Converted<To>(x);
  }
}

template <class Wide>
struct CastPack {
  __device__ __forceinline__ void operator()(PackRange<float> at) const {
    Pack<Wide, kPackSize<float>> values = {};
    conversion.from.Visit([&]<class From>(From) {
      if constexpr (std::is_same_v<Exact<From>, Wide>) {
        values = MapPack([](From stored) -> Wide { return Widen(stored); },
                         at.Load(static_cast<const From*>(x)));
      }
    });
    if constexpr (std::is_same_v<Wide, float>) {
      constexpr float kMax = kLargestFloat16;
      if (conversion.clip)
        values = MapPack([](float v) { return v > kMax ? kMax : v < -kMax ? -kMax : v; }, values);
    }
    conversion.to.Visit([&]<class To>(To) {
      at.Store(MapPack([](Wide value) { return CastNumber<To>(value); }, values),
               static_cast<To*>(y));
    });
  }

  Conversion conversion;
  const void* x;
  void* y;
};

}  // namespace

template <class Wide>
void Convert(const Queue& queue, int64_t count, const Conversion& conversion, const void* x,
             void* y) {
  Map<float>(queue, count, CastPack<Wide>{conversion, x, y});
}

template void Convert<float>(const Queue&, int64_t, const Conversion&, const void*, void*);
template void Convert<double>(const Queue&, int64_t, const Conversion&, const void*, void*);
template void Convert<int64_t>(const Queue&, int64_t, const Conversion&, const void*, void*);

}  // namespace doppio::ops::cuda
