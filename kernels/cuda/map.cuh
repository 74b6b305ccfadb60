// Element-wise loops. A thread handles one pack of the full shape at a time.
#pragma once

#include "doppio/kernels/cuda/pack.cuh"

namespace doppio::ops::cuda {

// A range of the full shape, and the matching elements of operands A and B, which broadcast to it.
template <class T>
class BroadcastRange : public PackRange<T> {
 public:
  __device__ __forceinline__ BroadcastRange(const Indexer& indexer, PackRange<T> range)
      : PackRange<T>(range), indexer_(indexer), first_(indexer.At(range.index)) {}

  __device__ __forceinline__ Pack<T> A(const T* array) const { return Operand<true>(array); }
  __device__ __forceinline__ Pack<T> B(const T* array) const { return Operand<false>(array); }

 private:
  template <bool kA>
  __device__ __forceinline__ Pack<T> Operand(const T* array) const {
    const Indexer::Axis& row = indexer_.innermost();
    if (first_.column + this->count <= row.size.divisor()) {
      const int64_t start = kA ? first_.a : first_.b;
      return (kA ? row.stride_a : row.stride_b) == 0 ? Pack<T>::Filled(array[start])
                                                     : PackRange<T>{start, this->count}.Load(array);
    }
    return Pack<T>::Of([&](int e) {
      const Indexer::Offsets offsets =
          e > 0 && e < this->count ? indexer_.At(this->index + e) : first_;
      return array[kA ? offsets.a : offsets.b];
    });
  }

  const Indexer& indexer_;
  Indexer::Offsets first_;
};

template <class Body>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    ForEachKernel(int64_t count, const __grid_constant__ Body body) {
  GridStrideLoop(count, body);
}

template <class T, class Body>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    MapKernel(int64_t count, const __grid_constant__ Body body) {
  GridStrideLoop(CeilDiv(count, kPackSize<T>), [&](int64_t pack) {
    body(PackRange<T>::From(pack * kPackSize<T>, count - pack * kPackSize<T>));
  });
}

template <class T, class Body>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    BroadcastKernel(int64_t count, const __grid_constant__ Indexer indexer,
                    const __grid_constant__ Body body) {
  GridStrideLoop(CeilDiv(count, kPackSize<T>), [&](int64_t pack) {
    body(BroadcastRange<T>(indexer,
                           PackRange<T>::From(pack * kPackSize<T>, count - pack * kPackSize<T>)));
  });
}

// Calls `body(i)` over [0, count).
template <class Body>
void ForEach(const Queue& queue, int64_t count, const Body& body) {
  Launch(queue, {CeilDiv(count, kBlockSize)}, ForEachKernel<Body>, count, body);
}

// Calls `body(PackRange<T>)` over [0, count).
template <class T, class Body>
void Map(const Queue& queue, int64_t count, const Body& body) {
  Launch(queue, {CeilDiv(count, kBlockSize * kPackSize<T>)}, MapKernel<T, Body>, count, body);
}

// Calls `body(BroadcastRange<T>)` over the `count` positions of `indexer`.
template <class T, class Body>
void Map(const Queue& queue, int64_t count, const Indexer& indexer, const Body& body) {
  Launch(queue, {CeilDiv(count, kBlockSize * kPackSize<T>)}, BroadcastKernel<T, Body>, count,
         indexer, body);
}

}  // namespace doppio::ops::cuda
