#include "doppio/operators/cuda/host.h"
#include "doppio/operators/elementwise/elementwise_kernels.h"
#include "doppio/operators/elementwise/gradient_paths.h"

namespace doppio::ops {
namespace {

template <class T>
Kernel FusedBroadcastGradient(const BinaryGradientPlan& plan) {
  using Kernels = cuda::FusedGradientKernels<T>;
  const bool mul = plan.arithmetic == Arithmetic::kMul;
  const bool a_is_broadcast = !plan.IsFull(plan.a);
  const cuda::FoldPlan fold(plan.c, a_is_broadcast ? plan.a : plan.b, cuda::kPackSize<T>,
                            sizeof(double));
  const auto div = a_is_broadcast ? Kernels::DivOfBroadcast : Kernels::DivByBroadcast;
  const auto run = [=, launch = mul ? Kernels::MulByBroadcast : div](const Buffers& io) {
    const auto p = GradientOperands<T>::Of(io);
    launch(QueueOf(io), fold, mul && a_is_broadcast ? p.Swapped() : p, io.scratch);
  };
  return {fmt::format("fused {}", fold.pattern()), run, fold.scratch_bytes};
}

template <class T>
Kernel SameShapeGradient(int64_t count,
                         void (*launch)(const cuda::Queue&, int64_t, const GradientOperands<T>&)) {
  return {"elementwise",
          [=](const Buffers& io) { launch(QueueOf(io), count, GradientOperands<T>::Of(io)); }};
}

}  // namespace

Kernel PrepareBinary(Arithmetic arithmetic, const Broadcast& shapes, const CudaDevice&) {
  const int64_t count = shapes.c.elements();
  const cuda::Indexer indexer = IndexerOf(shapes.c, shapes.a, shapes.b);
  const bool same = shapes.a.elements() == count && shapes.b.elements() == count;
  return kNumbers.Visit(shapes.dtype, [&]<class T>(T) {
    Kernel kernel = {same ? "elementwise" : "broadcast", [=](const Buffers& io) {
                       cuda::ArithmeticKernels<T>::Binary(QueueOf(io), arithmetic, count, indexer,
                                                          io.in<T>(0), io.in<T>(1), io.out<T>(0));
                     }};
    if (arithmetic == Arithmetic::kDiv && std::is_integral_v<T>) {
      kernel.gpu.explain = [](int64_t, const internal::FaultValues&) { FailDivisionByZero(); };
    }
    return kernel;
  });
}

Kernel PrepareFusedGradient(const BinaryGradientPlan& plan, const CudaDevice&) {
  const int64_t count = plan.c.elements();
  if (!plan.IsFull(plan.a) || !plan.IsFull(plan.b)) {
    return kFloats.Visit(plan.dtype, [&]<class T>(T) { return FusedBroadcastGradient<T>(plan); });
  }
  if (plan.arithmetic == Arithmetic::kMul) {
    return kNumbers.Visit(plan.dtype, [&]<class T>(T) {
      return SameShapeGradient<T>(count, cuda::ArithmeticKernels<T>::MulGradients);
    });
  }
  return kFloats.Visit(plan.dtype, [&]<class T>(T) {
    return SameShapeGradient<T>(count, cuda::FusedGradientKernels<T>::Div);
  });
}

}  // namespace doppio::ops
