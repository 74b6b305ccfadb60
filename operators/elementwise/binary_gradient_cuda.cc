#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/kernels/cuda/host.h"
#include "doppio/operators/elementwise/binary_gradient.h"
#include "doppio/operators/elementwise/elementwise_kernels.h"

namespace doppio::ops {
namespace {

template <class T>
Kernel FusedBroadcastGradient(const BinaryGradientParams& params) {
  using Kernels = cuda::FusedGradientKernels<T>;
  const bool mul = params.arithmetic == Arithmetic::kMul;
  const bool a_is_broadcast = !params.IsFull(params.a);
  const cuda::FoldGrid fold(params.c, a_is_broadcast ? params.a : params.b, cuda::kPackSize<T>,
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

Kernel FusedGradient(const BinaryGradientParams& params) {
  const int64_t count = params.c.elements();
  if (!params.IsFull(params.a) || !params.IsFull(params.b)) {
    return kFloats.Visit(params.dtype,
                         [&]<class T>(T) { return FusedBroadcastGradient<T>(params); });
  }
  if (params.arithmetic == Arithmetic::kMul) {
    return kNumbers.Visit(params.dtype, [&]<class T>(T) {
      return SameShapeGradient<T>(count, cuda::ArithmeticKernels<T>::MulGradients);
    });
  }
  return kFloats.Visit(params.dtype, [&]<class T>(T) {
    return SameShapeGradient<T>(count, cuda::FusedGradientKernels<T>::Div);
  });
}

}  // namespace

std::optional<Kernel> BinaryGradient::Cuda(const Params& params, const CudaDevice& gpu) {
  // It has two divisions that check for zeros, and on a GPU only one link of a chain can report.
  if (params.DividesIntegers()) return std::nullopt;
  if (!params.Fuses()) return PrepareGeneralGradient(params, ToolkitFor(gpu));
  return Rewired(FusedGradient(params), params.Inputs(), {Out(0), Out(1)});
}

}  // namespace doppio::ops
