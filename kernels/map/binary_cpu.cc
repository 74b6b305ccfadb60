#include "doppio/kernels/map/binary.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/map/binary_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/map/arithmetic-inl.h"
#include "doppio/kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <Arithmetic kArithmetic, class T>
Kernel TypedBinary(const Broadcast& shapes) {
  const BroadcastWalk walk(shapes.c, shapes.a, shapes.b);
  const bool same = shapes.a.elements() == walk.elements && shapes.b.elements() == walk.elements;
  return {same ? "elementwise" : "broadcast",
          [walk, divisors = shapes.b.elements()](const Buffers& io) HWY_ATTR {
            const T* b = io.in<T>(1);
            if (kArithmetic == Arithmetic::kDiv && std::is_integral_v<T>) {
              if (std::find(b, b + divisors, T{0}) != b + divisors) FailDivisionByZero();
            }
            Map<T>(walk, [a = io.in<T>(0), b, c = io.out<T>(0)](auto at)
                             HWY_ATTR { at.Store(Apply<kArithmetic, T>(at.A(a), at.B(b)), c); });
          }};
}

Kernel BinaryKernel(Arithmetic arithmetic, const Broadcast& shapes) {
  return kNumbers.Visit(shapes.dtype, [&]<class T>(T) {
    if (arithmetic == Arithmetic::kAdd) return TypedBinary<Arithmetic::kAdd, T>(shapes);
    if (arithmetic == Arithmetic::kSub) return TypedBinary<Arithmetic::kSub, T>(shapes);
    if (arithmetic == Arithmetic::kMul) return TypedBinary<Arithmetic::kMul, T>(shapes);
    return TypedBinary<Arithmetic::kDiv, T>(shapes);
  });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(BinaryKernel);

Kernel PrepareBinary(Arithmetic arithmetic, const Broadcast& shapes, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(BinaryKernel)(arithmetic, shapes);
}

}  // namespace doppio::ops
#endif
