// Vectorized loads and stores. A Pack holds up to 16 bytes of elements in registers, and a
// `ElementRange` says where they lie in an array. No element outside that range is accessed.
#pragma once

#include "doppio/kernels/cuda/kernel.cuh"

namespace doppio::ops::cuda {

template <class T, int kSize = kPackSize<T>>
struct alignas(sizeof(T) * kSize) Pack {
  // Element e is `make(e)`.
  template <class Make>
  __device__ __forceinline__ static Pack Of(const Make& make) {
    Pack pack;
#pragma unroll
    for (int e = 0; e < kSize; ++e) pack.elements[e] = make(e);
    return pack;
  }

  __device__ static Pack Filled(T value) {
    return Of([=](int) { return value; });
  }

  __device__ T operator[](int e) const { return elements[e]; }

  T elements[kSize];
};

// The pack of `function(a[e], b[e], ...)`.
template <class Function, class T, int kSize, class... Others>
__device__ __forceinline__ auto MapPack(const Function& function, const Pack<T, kSize>& first,
                                        const Others&... others) {
  using Result = decltype(function(first[0], others[0]...));
  return Pack<Result, kSize>::Of([&](int e) { return function(first[e], others[e]...); });
}

// `count` elements from `index` on, where count <= kSize. A full, aligned range moves in one
// instruction. Alignment is checked, because a tensor may borrow the caller's memory.
template <int kSize>
struct ElementRange {
  // `left` is the number of elements from `index` to the end, and may be negative.
  __device__ static ElementRange From(int64_t index, int64_t left) {
    return {index, left >= kSize ? kSize : left > 0 ? static_cast<int>(left) : 0};
  }

  template <class T>
  __device__ __forceinline__ Pack<T, kSize> Load(const T* array, T padding = {}) const {
    if (IsFullAndAligned(array)) return *reinterpret_cast<const Pack<T, kSize>*>(array + index);
    return Pack<T, kSize>::Of([&](int e) { return e < count ? array[index + e] : padding; });
  }

  template <class T>
  __device__ __forceinline__ void Store(const Pack<T, kSize>& pack, T* array) const {
    if (IsFullAndAligned(array)) {
      *reinterpret_cast<Pack<T, kSize>*>(array + index) = pack;
      return;
    }
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      if (e < count) array[index + e] = pack[e];
    }
  }

  template <class T>
  __device__ bool IsFullAndAligned(const T* array) const {
    return count == kSize && reinterpret_cast<uintptr_t>(array + index) % (sizeof(T) * kSize) == 0;
  }

  int64_t index;
  int count;
};

template <class T>
using PackRange = ElementRange<kPackSize<T>>;

}  // namespace doppio::ops::cuda
