#include "doppio/operators/cuda/host.h"
#include "doppio/operators/elementwise/elementwise_kernels.h"
#include "doppio/operators/elementwise/pointwise.h"

namespace doppio::ops {
namespace {

// More terms than a launch takes are gathered in scratch memory, since Y may be a later one.
template <class T>
Kernel TypedSum(const Sum::Plan& plan) {
  constexpr int kMost = cuda::Terms<T>::kMost;
  const auto run = [count = plan.spec.shape.elements()](const Buffers& io) {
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
  return {"elementwise", run, plan.terms > kMost ? plan.spec.bytes() : 0};
}

}  // namespace

Kernel Sum::Cuda(const Plan& plan, const CudaDevice&) {
  return kNumbers.Visit(plan.spec.dtype, [&]<class T>(T) { return TypedSum<T>(plan); });
}

}  // namespace doppio::ops
