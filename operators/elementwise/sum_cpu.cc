#include "doppio/kernels/map/binary.h"
#include "doppio/operators/elementwise/sum.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/elementwise/sum_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/map-inl.h"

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

Kernel Sum::Cpu(const Params& params, const CpuDevice& cpu) {
  const Shape& shape = params.spec.shape;
  if (params.terms == 2)
    return PrepareBinary(Arithmetic::kAdd, {params.spec.dtype, shape, shape, shape}, cpu);
  return HWY_DYNAMIC_DISPATCH(SumKernel)(params.spec);
}

}  // namespace doppio::ops
#endif
