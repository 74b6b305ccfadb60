// A long row, or a part of one, as a block reads and writes it. Thread t has pack t, and every
// kBlockSize-th pack after it.
#pragma once

#include "doppio/kernels/cuda/any_float.cuh"

namespace doppio::ops::cuda {

template <class T>
struct RowSpan {
  static constexpr int kSize = kPackSize<T>;
  // From one of a thread's packs to its next.
  static constexpr int kStep = kBlockSize * kSize;

  __device__ __forceinline__ int64_t Offset(int64_t position) const {
    return start + position * stride;
  }

  // These two take the pack whose first position is `first`.
  __device__ __forceinline__ Pack<T> Load(const AnyFloatInput& array, int64_t first) const {
    const auto at = PackRange<T>::From(start + first, length - first);
    if (stride == 1) return Read<T>(array, at);
    return Pack<T>::Of([&](int e) { return e < at.count ? Read<T>(array, Offset(first + e)) : 0; });
  }

  __device__ __forceinline__ void Store(const Pack<T>& pack, const AnyFloatOutput& array,
                                        int64_t first) const {
    const auto at = PackRange<T>::From(start + first, length - first);
    if (stride == 1) return Write(pack, array, at);
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      if (e < at.count) Write(pack[e], array, Offset(first + e));
    }
  }

  // Calls `visit(first position, pack)` for this thread's packs, and perhaps for some past the end.
  template <class Visit>
  __device__ __forceinline__ void ForEachPack(const AnyFloatInput& array,
                                              const Visit& visit) const {
    constexpr int kInFlight = 4;
    for (int64_t first = ThreadInBlock() * kSize; first < length; first += kInFlight * kStep) {
      Pack<T> packs[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) packs[k] = Load(array, first + k * kStep);
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) visit(first + k * kStep, packs[k]);
    }
  }

  // Calls `visit(position, index in its pack, value)` for this thread's elements.
  template <class Visit>
  __device__ __forceinline__ void ForEach(const AnyFloatInput& array, const Visit& visit) const {
    ForEachPack(array, [&](int64_t first, const Pack<T>& pack) {
#pragma unroll
      for (int e = 0; e < kSize; ++e) {
        if (first + e < length) visit(first + e, e, pack[e]);
      }
    });
  }

  int64_t start;
  int64_t length;
  int64_t stride;
};

}  // namespace doppio::ops::cuda
