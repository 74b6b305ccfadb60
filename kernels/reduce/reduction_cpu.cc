#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/reduce/reduction.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/reduce/reduction_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/reduce/reduce-inl.h"
#include "doppio/kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class Fold>
Kernel FoldKernel(const Reduction& reduction) {
  using T = typename Fold::Element;
  if (reduction.from.elements() == 0) {
    return {"empty", [count = reduction.to.elements()](const Buffers& io) {
              std::fill_n(io.out<T>(0), count, kEmptyResult<Fold>);
            }};
  }
  const ReductionWalk walk(reduction.from, reduction.to);
  const auto run = [walk, scale = reduction.Scale()](const Buffers& io) HWY_ATTR {
    Reduce<Fold>(walk, scale, io.out<T>(0), io.scratch,
                 [x = io.in<T>(0)](auto at) HWY_ATTR { return at.Full(x); });
  };
  return {std::string(walk.pattern()), run, walk.scratch_bytes()};
}

template <class T>
Kernel NegationKernel(int64_t count) {
  return {"negate", [count](const Buffers& io) HWY_ATTR {
            Map<T>(count, [x = io.in<T>(0), y = io.out<T>(0)](auto lanes)
                              HWY_ATTR { lanes.Store(hn::Neg(lanes.Load(x)), y); });
          }};
}

template <class T>
Kernel TypedReduction(const Reduction& reduction, const CpuDevice& cpu) {
  if (const int64_t count = reduction.to.elements(); count == reduction.from.elements()) {
    return reduction.reducer == Reducer::kNegatedSum ? NegationKernel<T>(count)
                                                     : PrepareCopy(count * sizeof(T), cpu);
  }
  if (reduction.reducer == Reducer::kMax) return FoldKernel<MaxFold<T>>(reduction);
  if (reduction.reducer == Reducer::kMin) return FoldKernel<MinFold<T>>(reduction);
  return FoldKernel<SumFold<T>>(reduction);
}

template <class T>
Kernel TypedGradient(const Reduction& reduction) {
  const BroadcastWalk walk(reduction.from, reduction.from, reduction.to);
  if (reduction.IsExtreme()) {
    return {"select", [walk](const Buffers& io) HWY_ATTR {
              Map<T>(walk, [dy = io.in<T>(0), x = io.in<T>(1), y = io.in<T>(2),
                            dx = io.out<T>(0)](auto at) HWY_ATTR {
                at.Store(hn::IfThenElseZero(hn::Eq(at.Full(x), at.B(y)), at.B(dy)), dx);
              });
            }};
  }
  return {"broadcast",
          [walk, scale = static_cast<T>(reduction.Scale())](const Buffers& io) HWY_ATTR {
            Map<T>(walk, [scale, dy = io.in<T>(0), dx = io.out<T>(0)](auto at)
                             HWY_ATTR { at.Store(hn::Mul(at.B(dy), Splat(scale)), dx); });
          }};
}

Kernel ReductionKernel(const Reduction& reduction, const CpuDevice& cpu) {
  return kNumbers.Visit(reduction.dtype,
                        [&]<class T>(T) { return TypedReduction<T>(reduction, cpu); });
}

Kernel ReductionGradientKernel(const Reduction& reduction) {
  return kFloats.Visit(reduction.dtype, [&]<class T>(T) { return TypedGradient<T>(reduction); });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(ReductionKernel);
HWY_EXPORT(ReductionGradientKernel);

Kernel PrepareReduction(const Reduction& reduction, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(ReductionKernel)(reduction, cpu);
}

Kernel PrepareReductionGradient(const Reduction& reduction, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(ReductionGradientKernel)(reduction);
}

}  // namespace doppio::ops
#endif
