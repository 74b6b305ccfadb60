// Every body loads all that it reads before it stores, which is what lets it run in place.
#include "doppio/operators/cuda/map.cuh"
#include "doppio/operators/elementwise/elementwise_kernels.h"
#include "doppio/operators/elementwise/formulas-inl.h"
#include "doppio/operators/reduce/fold.cuh"

namespace doppio::ops::cuda {
namespace {

template <Arithmetic kArithmetic, class T>
__device__ __forceinline__ Pack<T> Combined(const Pack<T>& a, const Pack<T>& b) {
  return Each([](T left, T right) { return Apply<kArithmetic, T>(left, right); }, a, b);
}

template <class T>
__device__ __forceinline__ Pack<T> Product(const Pack<T>& a, const Pack<T>& b) {
  return Combined<Arithmetic::kMul>(a, b);
}

template <class T>
__device__ __forceinline__ Pack<T> NegatedProduct(const Pack<T>& a, const Pack<T>& b) {
  return Each([](T left, T right) { return -(left * right); }, a, b);
}

template <Arithmetic kArithmetic, class T>
void MapBinary(const Queue& queue, int64_t count, const Indexer& indexer, const T* a, const T* b,
               T* c) {
  const FaultSink faults = queue.faults;
  Map<T>(queue, count, indexer, [=] __device__(const Site<T>& at) {
    const Pack<T> left = at.A(a);
    const Pack<T> right = at.B(b);
    if (kArithmetic == Arithmetic::kDiv && std::is_integral_v<T>) {
      bool zero = false;
#pragma unroll
      for (int e = 0; e < kPackSize<T>; ++e) zero |= e < at.count && right[e] == 0;
      if (zero) Report(faults, 0);
    }
    at.Store(Combined<kArithmetic>(left, right), c);
  });
}

}  // namespace

template <class T>
void ArithmeticKernels<T>::Binary(const Queue& queue, Arithmetic arithmetic, int64_t count,
                                  const Indexer& indexer, const T* a, const T* b, T* c) {
  using enum Arithmetic;
  switch (arithmetic) {  // clang-format off
    case kAdd: return MapBinary<kAdd>(queue, count, indexer, a, b, c);
    case kSub: return MapBinary<kSub>(queue, count, indexer, a, b, c);
    case kMul: return MapBinary<kMul>(queue, count, indexer, a, b, c);
    case kDiv: return MapBinary<kDiv>(queue, count, indexer, a, b, c);
  }  // clang-format on
}

template <class T>
void ArithmeticKernels<T>::Sum(const Queue& queue, int64_t count, const Terms<T>& terms, T* y) {
  Map<T>(queue, count, [=] __device__(StretchOf<T> at) {
    Pack<T> sum = at.Load(terms.arrays[0]);
    for (int i = 1; i < terms.count; ++i)
      sum = Combined<Arithmetic::kAdd>(sum, at.Load(terms.arrays[i]));
    at.Store(sum, y);
  });
}

template <class T>
void ArithmeticKernels<T>::MulGradients(const Queue& queue, int64_t count,
                                        const GradientOperands<T>& p) {
  Map<T>(queue, count, [=] __device__(StretchOf<T> at) {
    const Pack<T> dc = at.Load(p.dc);
    const Pack<T> a = at.Load(p.a);
    at.Store(Product(dc, at.Load(p.b)), p.da);
    at.Store(Product(dc, a), p.db);
  });
}

template <class T>
void FusedGradientKernels<T>::Div(const Queue& queue, int64_t count, const GradientOperands<T>& p) {
  Map<T>(queue, count, [=] __device__(StretchOf<T> at) {
    const Pack<T> c = at.Load(p.c);
    const Pack<T> quotient = Combined<Arithmetic::kDiv>(at.Load(p.dc), at.Load(p.b));
    at.Store(quotient, p.da);
    at.Store(NegatedProduct(quotient, c), p.db);
  });
}

template <class T>
void FusedGradientKernels<T>::MulByBroadcast(const Queue& queue, const FoldPlan& plan,
                                             const GradientOperands<T>& p, std::byte* scratch) {
  Reduce<SumOf<T>>(queue, plan, 1, p.db, scratch, [=] __device__(const TermSite<T>& at) {
    const Pack<T> dc = at.Load(p.dc);
    const Pack<T> a = at.Load(p.a);
    at.Store(Product(dc, at.Small(p.b)), p.da);
    return Product(dc, a);
  });
}

template <class T>
void FusedGradientKernels<T>::DivByBroadcast(const Queue& queue, const FoldPlan& plan,
                                             const GradientOperands<T>& p, std::byte* scratch) {
  Reduce<SumOf<T>>(queue, plan, -1, p.db, scratch, [=] __device__(const TermSite<T>& at) {
    const Pack<T> c = at.Load(p.c);
    const Pack<T> quotient = Combined<Arithmetic::kDiv>(at.Load(p.dc), at.Small(p.b));
    at.Store(quotient, p.da);
    return Product(quotient, c);
  });
}

template <class T>
void FusedGradientKernels<T>::DivOfBroadcast(const Queue& queue, const FoldPlan& plan,
                                             const GradientOperands<T>& p, std::byte* scratch) {
  Reduce<SumOf<T>>(queue, plan, 1, p.da, scratch, [=] __device__(const TermSite<T>& at) {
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
