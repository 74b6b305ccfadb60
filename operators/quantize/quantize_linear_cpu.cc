#include "doppio/operators/quantize/quantize_linear.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/quantize/quantize_linear_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/quantize/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class L, class Integer>
HWY_INLINE void ConvertLanes(L lanes, const Quantizer& quantizer, const float* x, Integer* y) {
  StoreNarrowed(lanes, quantizer.Quantize(lanes.Load(x)), y);
}

template <class L, class Integer>
HWY_INLINE void ConvertLanes(L lanes, const Quantizer& quantizer, const Integer* x, float* y) {
  lanes.Store(quantizer.Dequantize(LoadWidened(lanes, x)), y);
}

// One of From and To is float, and the other is the type of the zero points.
template <class From, class To>
HWY_FLATTEN void ConvertRun(const Buffers& io, int64_t first, ScaleLayout::Run run) {
  using Integer = std::conditional_t<std::is_same_v<From, float>, To, From>;
  using Limits = std::numeric_limits<Integer>;
  const From* x = io.in<From>(0) + first;
  To* y = io.out<To>(0) + first;
  const float* scale = io.in<float>(1) + run.first_scale;
  const Integer* zero = io.inputs.size() > 2 ? io.in<Integer>(2) + run.first_scale : nullptr;
  if (run.one_scale) {
    const Quantizer quantizer(Splat(*scale), Splat<int32_t>(zero != nullptr ? *zero : 0),
                              Limits::min(), Limits::max());
    return ForEachVector<float>(0, run.length,
                                [&](auto lanes) HWY_ATTR { ConvertLanes(lanes, quantizer, x, y); });
  }
  ForEachVector<float>(0, run.length, [&](auto lanes) HWY_ATTR {
    const Vec<int32_t> zeros = zero != nullptr ? LoadWidened(lanes, zero) : Splat(0);
    const Vec<float> scales = lanes.Padded(lanes.Load(scale), 1);
    ConvertLanes(lanes, Quantizer(scales, zeros, Limits::min(), Limits::max()), x, y);
  });
}

using RunConversion = void (*)(const Buffers&, int64_t, ScaleLayout::Run);

RunConversion ChooseQuantizeRun(DType integers) {
  return kQuantizeTargets.Visit(integers, []<class T>(T) { return &ConvertRun<float, T>; });
}

RunConversion ChooseDequantizeRun(DType integers) {
  return kDequantizeSources.Visit(integers, []<class T>(T) { return &ConvertRun<T, float>; });
}

Kernel LinearQuantizationKernel(const ScaleLayout& layout, bool quantize) {
  const RunConversion convert =
      quantize ? ChooseQuantizeRun(layout.integers) : ChooseDequantizeRun(layout.integers);
  return {quantize ? "quantize" : "dequantize", [=](const Buffers& io) HWY_ATTR {
            ForAlignedRanges(layout.elements(), [&](int64_t begin, int64_t end) HWY_ATTR {
              while (begin < end) {
                ScaleLayout::Run run = layout.RunFrom(begin);
                run.length = std::min(run.length, end - begin);
                convert(io, begin, run);
                begin += run.length;
              }
            });
          }};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(LinearQuantizationKernel);

Kernel QuantizeLinear::Cpu(const ScaleLayout& layout, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(LinearQuantizationKernel)(layout, /*quantize=*/true);
}

Kernel DequantizeLinear::Cpu(const ScaleLayout& layout, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(LinearQuantizationKernel)(layout, /*quantize=*/false);
}

}  // namespace doppio::ops
#endif
