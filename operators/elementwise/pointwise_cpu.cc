#include "doppio/operators/common/bytes.h"
#include "doppio/operators/elementwise/pointwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/elementwise/pointwise_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/elementwise/formulas-inl.h"
#include "doppio/operators/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

Kernel ReluKernel(int64_t count) {
  return {"elementwise", [count](const Buffers& io) HWY_ATTR {
            Map<float>(count, [x = io.in<float>(0), y = io.out<float>(0)](auto lanes)
                                  HWY_ATTR { lanes.Store(Rectified(lanes.Load(x)), y); });
          }};
}

Kernel ReluGradientKernel(int64_t count) {
  return {"elementwise", [count](const Buffers& io) HWY_ATTR {
            Map<float>(count, [y = io.in<float>(0), dy = io.in<float>(1),
                               dx = io.out<float>(0)](auto lanes) HWY_ATTR {
              lanes.Store(RectifiedGradient(lanes.Load(y), lanes.Load(dy)), dx);
            });
          }};
}

template <class T>
Kernel TypedSum(int64_t count) {
  return {"elementwise", [count](const Buffers& io) HWY_ATTR {
            Map<T>(count, [first = io.in<T>(0), others = io.inputs.subspan(1),
                           y = io.out<T>(0)](auto lanes) HWY_ATTR {
              Vec<T> sum = lanes.Load(first);
              for (const void* x : others) sum = hn::Add(sum, lanes.Load(static_cast<const T*>(x)));
              lanes.Store(sum, y);
            });
          }};
}

Kernel SumKernel(const TensorSpec& spec) {
  return kNumbers.Visit(spec.dtype, [&]<class T>(T) { return TypedSum<T>(spec.shape.elements()); });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(ReluKernel);
HWY_EXPORT(ReluGradientKernel);
HWY_EXPORT(SumKernel);

Kernel Relu::Cpu(int64_t count, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(ReluKernel)(count);
}

Kernel ReluGradient::Cpu(int64_t count, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(ReluGradientKernel)(count);
}

Kernel Sum::Cpu(const Plan& plan, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(SumKernel)(plan.spec);
}

Kernel Dropout::Cpu(int64_t count, const CpuDevice& cpu) {
  return {"copy", [count, copy = PrepareCopy(count * sizeof(float), cpu)](const Buffers& io) {
            copy.run(io);
            if (bool* mask = io.out<bool>(1)) std::fill_n(mask, count, true);
          }};
}

}  // namespace doppio::ops
#endif
