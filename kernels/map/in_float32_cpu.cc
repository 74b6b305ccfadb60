#include "doppio/kernels/map/in_float32.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/map/in_float32_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/half-inl.h"
#include "doppio/kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

constexpr TypeList<Float16, BFloat16> kHalves;

template <class Half>
void Convert(const Half* from, int64_t i, int64_t end, float* to) {
  for (; i + kLanes<float> <= end; i += kLanes<float>) {
    const auto bits = LoadU(hn::Rebind<uint16_t, Tag<float>>(), &from[i].bits);
    StoreU(Widen<Half>(Tag<float>(), bits), Tag<float>(), to + i);
  }
  for (; i < end; ++i) to[i] = ToFloat(from[i]);
}

template <class Half>
void Convert(const float* from, int64_t i, int64_t end, Half* to) {
  for (; i + kLanes<float> <= end; i += kLanes<float>) StoreRounded(from + i, to + i);
  for (; i < end; ++i) to[i] = RoundTo<Half>(from[i]);
}

template <class From, class To>
Kernel ConvertingKernel(int64_t count) {
  return {"convert", [count](const Buffers& io) HWY_ATTR {
            ForAlignedRanges(count, [&](int64_t begin, int64_t end) HWY_ATTR {
              Convert(io.in<From>(0), begin, end, io.out<To>(0));
            });
          }};
}

Kernel Conversion(const TensorSpec& halves, bool widen) {
  const int64_t count = halves.shape.elements();
  return kHalves.Visit(halves.dtype, [&]<class Half>(Half) {
    return widen ? ConvertingKernel<Half, float>(count) : ConvertingKernel<float, Half>(count);
  });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(Conversion);

Kernel PrepareWidening(const TensorSpec& halves) {
  return HWY_DYNAMIC_DISPATCH(Conversion)(halves, /*widen=*/true);
}

Kernel PrepareNarrowing(const TensorSpec& halves) {
  return HWY_DYNAMIC_DISPATCH(Conversion)(halves, /*widen=*/false);
}

Kernel PrepareHalfConversion(const TensorSpec& from, const TensorSpec& to) {
  return IsHalf(from.dtype) ? PrepareWidening(from) : PrepareNarrowing(to);
}

}  // namespace doppio::ops
#endif
