// The fused paths of MulGradient and DivGradient. The full operand's gradient is stored while the
// terms of the broadcast one's are summed, so each tensor is read or written once. Every body
// loads dC before it stores, which is what lets a gradient overwrite it.
#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/operators/elementwise/binary_gradient.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/elementwise/binary_gradient_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/reduce/reduce-inl.h"
#include "doppio/kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
Kernel SameShapeMul(int64_t count) {
  return {"elementwise", [count](const Buffers& io) HWY_ATTR {
            Map<T>(count, [p = GradientOperands<T>::Of(io)](auto lanes) HWY_ATTR {
              const Vec<T> dc = lanes.Load(p.dc);
              const Vec<T> a = lanes.Load(p.a);
              lanes.Store(hn::Mul(dc, lanes.Load(p.b)), p.da);
              lanes.Store(hn::Mul(dc, a), p.db);
            });
          }};
}

template <class T>
Kernel SameShapeDiv(int64_t count) {
  return {"elementwise", [count](const Buffers& io) HWY_ATTR {
            Map<T>(count, [p = GradientOperands<T>::Of(io)](auto lanes) HWY_ATTR {
              const Vec<T> quotient = hn::Div(lanes.Load(p.dc), lanes.Load(p.b));
              const Vec<T> c = lanes.Load(p.c);
              lanes.Store(quotient, p.da);
              lanes.Store(hn::Neg(hn::Mul(quotient, c)), p.db);
            });
          }};
}

template <class T>
Kernel::Function FusedMul(const ReductionWalk& walk, bool a_is_broadcast) {
  return [=](const Buffers& io) HWY_ATTR {
    const auto given = GradientOperands<T>::Of(io);
    const auto p = a_is_broadcast ? given.Swapped() : given;
    Reduce<SumFold<T>>(walk, 1, p.db, io.scratch, [p](auto at) HWY_ATTR {
      const Vec<T> dc = at.Full(p.dc);
      const Vec<T> term = hn::Mul(dc, at.Full(p.a));
      at.Store(hn::Mul(dc, at.B(p.b)), p.da);
      return term;
    });
  };
}

template <class T>
Kernel::Function FusedDivOfBroadcastDivisor(const ReductionWalk& walk) {
  return [=](const Buffers& io) HWY_ATTR {
    const auto p = GradientOperands<T>::Of(io);
    Reduce<SumFold<T>>(walk, -1, p.db, io.scratch, [p](auto at) HWY_ATTR {
      const Vec<T> quotient = hn::Div(at.Full(p.dc), at.B(p.b));
      const Vec<T> term = hn::Mul(quotient, at.Full(p.c));
      at.Store(quotient, p.da);
      return term;
    });
  };
}

template <class T>
Kernel::Function FusedDivOfBroadcastDividend(const ReductionWalk& walk) {
  return [=](const Buffers& io) HWY_ATTR {
    const auto p = GradientOperands<T>::Of(io);
    Reduce<SumFold<T>>(walk, 1, p.da, io.scratch, [p](auto at) HWY_ATTR {
      const Vec<T> quotient = hn::Div(at.Full(p.dc), at.Full(p.b));
      at.Store(hn::Neg(hn::Mul(quotient, at.Full(p.c))), p.db);
      return quotient;
    });
  };
}

Kernel FusedGradientKernel(const BinaryGradientParams& params) {
  const bool mul = params.arithmetic == Arithmetic::kMul;
  const bool a_is_broadcast = !params.IsFull(params.a);
  if (!a_is_broadcast && params.IsFull(params.b)) {
    const int64_t count = params.c.elements();
    if (mul)
      return kNumbers.Visit(params.dtype, [&]<class T>(T) { return SameShapeMul<T>(count); });
    return kFloats.Visit(params.dtype, [&]<class T>(T) { return SameShapeDiv<T>(count); });
  }
  const ReductionWalk walk(params.c, a_is_broadcast ? params.a : params.b);
  const Kernel::Function run = kFloats.Visit(params.dtype, [&]<class T>(T) {
    if (mul) return FusedMul<T>(walk, a_is_broadcast);
    return a_is_broadcast ? FusedDivOfBroadcastDividend<T>(walk)
                          : FusedDivOfBroadcastDivisor<T>(walk);
  });
  return {fmt::format("fused {}", walk.pattern()), run, walk.scratch_bytes()};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(FusedGradientKernel);

Kernel BinaryGradient::Cpu(const Params& params, const CpuDevice& cpu) {
  if (!params.Fuses()) return PrepareGeneralGradient(params, ToolkitFor(cpu));
  return Rewired(HWY_DYNAMIC_DISPATCH(FusedGradientKernel)(params), params.Inputs(),
                 {Out(0), Out(1)});
}

}  // namespace doppio::ops
#endif
