#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/map/arithmetic-inl.h"
#include "doppio/kernels/map/binary_kernels.h"

namespace doppio::ops::cuda {
namespace {

template <Arithmetic kArithmetic, class T>
void MapBinary(const Queue& queue, int64_t count, const Indexer& indexer, const T* a, const T* b,
               T* c) {
  const FaultSink faults = queue.faults;
  Map<T>(queue, count, indexer, [=] __device__(const BroadcastRange<T>& at) {
    const Pack<T> left = at.A(a);
    const Pack<T> right = at.B(b);
    if (kArithmetic == Arithmetic::kDiv && std::is_integral_v<T>) {
      bool zero = false;
#pragma unroll
      for (int e = 0; e < kPackSize<T>; ++e) zero |= e < at.count && right[e] == 0;
      if (zero) ReportFault(faults, 0);
    }
    at.Store(Combined<kArithmetic>(left, right), c);
  });
}

}  // namespace

template <class T>
void BinaryKernels<T>::Run(const Queue& queue, Arithmetic arithmetic, int64_t count,
                           const Indexer& indexer, const T* a, const T* b, T* c) {
  using enum Arithmetic;
  switch (arithmetic) {  // clang-format off
    case kAdd: return MapBinary<kAdd>(queue, count, indexer, a, b, c);
    case kSub: return MapBinary<kSub>(queue, count, indexer, a, b, c);
    case kMul: return MapBinary<kMul>(queue, count, indexer, a, b, c);
    case kDiv: return MapBinary<kDiv>(queue, count, indexer, a, b, c);
  }  // clang-format on
}

template struct BinaryKernels<float>;
template struct BinaryKernels<double>;
template struct BinaryKernels<int32_t>;
template struct BinaryKernels<int64_t>;

}  // namespace doppio::ops::cuda
