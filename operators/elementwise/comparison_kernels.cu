#include "doppio/kernels/cuda/map.cuh"
#include "doppio/operators/elementwise/comparison_kernels.h"

namespace doppio::ops::cuda {
namespace {

// The flags for a range of the result. Where it crosses the end of a row, each is looked up alone.
template <int kSize>
__device__ __forceinline__ Pack<uint8_t, kSize> FlagsFor(ElementRange<kSize> at,
                                                         const Indexer& condition,
                                                         const uint8_t* flags) {
  using Flags = Pack<uint8_t, kSize>;
  const Indexer::Axis& row = condition.innermost();
  const Indexer::Offsets first = condition.At(at.index);
  if (first.column + at.count > row.size.divisor())
    return Flags::Of(
        [&](int e) { return flags[condition.At(at.index + (e < at.count ? e : 0)).a]; });
  return row.stride_a == 0 ? Flags::Filled(flags[first.a])
                           : ElementRange<kSize>{first.a, at.count}.Load(flags);
}

}  // namespace

template <class T>
void ComparisonKernel<T>::Run(const Queue& queue, int64_t count, const Indexer& operands,
                              unsigned table, const T* a, const T* b, uint8_t* c) {
  Map<T>(queue, count, operands, [=] __device__(const BroadcastRange<T>& at) {
    const auto test = [&](T left, T right) -> uint8_t {
      return table >> Relation(left, right) & 1;
    };
    at.Store(MapPack(test, at.A(a), at.B(b)), c);
  });
}

template <class Bits>
void WhereKernel<Bits>::Run(const Queue& queue, int64_t count, const Indexer& condition,
                            const Indexer& operands, const uint8_t* flags, const Bits* a,
                            const Bits* b, Bits* y) {
  Map<Bits>(queue, count, operands, [=] __device__(const BroadcastRange<Bits>& at) {
    const auto choose = [](uint8_t flag, Bits yes, Bits no) { return flag != 0 ? yes : no; };
    at.Store(MapPack(choose, FlagsFor(PackRange<Bits>(at), condition, flags), at.A(a), at.B(b)), y);
  });
}

template struct ComparisonKernel<float>;
template struct ComparisonKernel<double>;
template struct ComparisonKernel<int32_t>;
template struct ComparisonKernel<int64_t>;
template struct ComparisonKernel<uint8_t>;
template struct WhereKernel<uint8_t>;
template struct WhereKernel<uint16_t>;
template struct WhereKernel<uint32_t>;
template struct WhereKernel<uint64_t>;

}  // namespace doppio::ops::cuda
