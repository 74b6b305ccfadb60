#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/elementwise/pointwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/elementwise/pointwise_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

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

HWY_EXPORT(SumKernel);

Kernel Sum::Cpu(const Plan& plan, const CpuDevice& cpu) {
  const Shape& shape = plan.spec.shape;
  if (plan.terms == 2)
    return PrepareBinary(Arithmetic::kAdd, {plan.spec.dtype, shape, shape, shape}, cpu);
  return HWY_DYNAMIC_DISPATCH(SumKernel)(plan.spec);
}

}  // namespace doppio::ops
#endif
