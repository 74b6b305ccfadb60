// Every body loads all that it reads before it stores, which is what lets it run in place.
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/map/arithmetic-inl.h"
#include "doppio/kernels/reduce/fold.cuh"
#include "doppio/operators/elementwise/elementwise_kernels.h"

namespace doppio::ops::cuda {
namespace {

template <class T>
__device__ __forceinline__ Pack<T> Product(const Pack<T>& a, const Pack<T>& b) {
  return Combined<Arithmetic::kMul>(a, b);
}

template <class T>
__device__ __forceinline__ Pack<T> NegatedProduct(const Pack<T>& a, const Pack<T>& b) {
  return MapPack([](T left, T right) { return -(left * right); }, a, b);
}

}  // namespace

template <class T>
void ArithmeticKernels<T>::Sum(const Queue& queue, int64_t count, const Terms<T>& terms, T* y) {
  Map<T>(queue, count, [=] __device__(PackRange<T> at) {
    Pack<T> sum = at.Load(terms.arrays[0]);
    for (int i = 1; i < terms.count; ++i)
      sum = Combined<Arithmetic::kAdd>(sum, at.Load(terms.arrays[i]));
    at.Store(sum, y);
  });
}

template <class T>
void ArithmeticKernels<T>::MulGradients(const Queue& queue, int64_t count,
                                        const GradientOperands<T>& p) {
  Map<T>(queue, count, [=] __device__(PackRange<T> at) {
    const Pack<T> dc = at.Load(p.dc);
    const Pack<T> a = at.Load(p.a);
    at.Store(Product(dc, at.Load(p.b)), p.da);
    at.Store(Product(dc, a), p.db);
  });
}

template <class T>
void FusedGradientKernels<T>::Div(const Queue& queue, int64_t count, const GradientOperands<T>& p) {
  Map<T>(queue, count, [=] __device__(PackRange<T> at) {
    const Pack<T> c = at.Load(p.c);
    const Pack<T> quotient = Combined<Arithmetic::kDiv>(at.Load(p.dc), at.Load(p.b));
    at.Store(quotient, p.da);
    at.Store(NegatedProduct(quotient, c), p.db);
  });
}

template <class T>
void FusedGradientKernels<T>::MulByBroadcast(const Queue& queue, const FoldGrid& grid,
                                             const GradientOperands<T>& p, std::byte* scratch) {
  Reduce<SumOf<T>>(queue, grid, 1, p.db, scratch, [=] __device__(const TermRange<T>& at) {
    const Pack<T> dc = at.Load(p.dc);
    const Pack<T> a = at.Load(p.a);
    at.Store(Product(dc, at.Small(p.b)), p.da);
    return Product(dc, a);
  });
}

template <class T>
void FusedGradientKernels<T>::DivByBroadcast(const Queue& queue, const FoldGrid& grid,
                                             const GradientOperands<T>& p, std::byte* scratch) {
  Reduce<SumOf<T>>(queue, grid, -1, p.db, scratch, [=] __device__(const TermRange<T>& at) {
    const Pack<T> c = at.Load(p.c);
    const Pack<T> quotient = Combined<Arithmetic::kDiv>(at.Load(p.dc), at.Small(p.b));
    at.Store(quotient, p.da);
    return Product(quotient, c);
  });
}

template <class T>
void FusedGradientKernels<T>::DivOfBroadcast(const Queue& queue, const FoldGrid& grid,
                                             const GradientOperands<T>& p, std::byte* scratch) {
  Reduce<SumOf<T>>(queue, grid, 1, p.da, scratch, [=] __device__(const TermRange<T>& at) {
    const Pack<T> c = at.Load(p.c);
    const Pack<T> quotient = Combined<Arithmetic::kDiv>(at.Load(p.dc), at.Load(p.b));
    at.Store(NegatedProduct(quotient, c), p.db);
    return quotient;
  });
}

template struct ArithmeticKernels<float>;
template struct ArithmeticKernels<double>;
template struct ArithmeticKernels<int32_t>;
template struct ArithmeticKernels<int64_t>;
template struct FusedGradientKernels<float>;
template struct FusedGradientKernels<double>;

}  // namespace doppio::ops::cuda
