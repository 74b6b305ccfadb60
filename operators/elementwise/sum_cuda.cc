#include "doppio/kernels/cuda/host.h"
#include "doppio/operators/elementwise/elementwise_kernels.h"
#include "doppio/operators/elementwise/sum.h"

namespace doppio::ops {
namespace {

// More terms than a launch takes are gathered in scratch memory, since Y may be a later one.
template <class T>
Kernel TypedSum(const Sum::Params& params) {
  constexpr int kMost = cuda::Terms<T>::kMost;
  const auto run = [count = params.spec.shape.elements()](const Buffers& io) {
    cuda::Terms<T> terms = {};
    for (const void* x : io.inputs) {
      if (terms.count == kMost) {
        auto* so_far = reinterpret_cast<T*>(io.scratch);
        cuda::ArithmeticKernels<T>::Sum(QueueOf(io), count, terms, so_far);
        terms = {1, {so_far}};
      }
      terms.arrays[terms.count++] = static_cast<const T*>(x);
    }
    cuda::ArithmeticKernels<T>::Sum(QueueOf(io), count, terms, io.out<T>(0));
  };
  return {"elementwise", run, params.terms > kMost ? params.spec.bytes() : 0};
}

}  // namespace

Kernel Sum::Cuda(const Params& params, const CudaDevice&) {
  return kNumbers.Visit(params.spec.dtype, [&]<class T>(T) { return TypedSum<T>(params); });
}

}  // namespace doppio::ops
