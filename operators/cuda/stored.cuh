// Reading and writing the arrays of stored.h, as the type T that a kernel computes in.
#pragma once

#include "doppio/operators/cuda/pack.cuh"
#include "doppio/operators/cuda/stored.h"
#include "doppio/runtime/tensor/half.h"

namespace doppio::ops::cuda {

// Returns `visitor(S{})` for the type S that is stored.
template <class T, class Visitor>
__device__ __forceinline__ auto VisitStorage(Storage storage, const Visitor& visitor) {
  if constexpr (std::is_same_v<T, float>) {
    if (storage == Storage::kFloat16) return visitor(Float16{});
    if (storage == Storage::kBFloat16) return visitor(BFloat16{});
  }
  return visitor(T{});
}

template <class S>
__device__ __forceinline__ auto Widen(S stored) {
  if constexpr (internal::kIsHalf<S>) {
    return ToFloat(stored);
  } else {
    return stored;
  }
}

template <class S, class T>
__device__ __forceinline__ S Narrow(T value) {
  if constexpr (internal::kIsHalf<S>) {
    return RoundTo<S>(value);
  } else {
    return value;
  }
}

template <class T>
__device__ __forceinline__ T Read(const StoredInput& array, int64_t i) {
  return VisitStorage<T>(
      array.storage, [&]<class S>(S) -> T { return Widen(static_cast<const S*>(array.data)[i]); });
}

template <class T>
__device__ __forceinline__ Pack<T> Read(const StoredInput& array, StretchOf<T> at) {
  return VisitStorage<T>(array.storage, [&]<class S>(S) -> Pack<T> {
    return Each([](S stored) { return Widen(stored); }, at.Load(static_cast<const S*>(array.data)));
  });
}

template <class T>
__device__ __forceinline__ void Write(T value, const StoredOutput& array, int64_t i) {
  VisitStorage<T>(array.storage,
                  [&]<class S>(S) { static_cast<S*>(array.data)[i] = Narrow<S>(value); });
}

template <class T>
__device__ __forceinline__ void Write(const Pack<T>& values, const StoredOutput& array,
                                      StretchOf<T> at) {
  VisitStorage<T>(array.storage, [&]<class S>(S) {
    at.Store(Each([](T value) { return Narrow<S>(value); }, values), static_cast<S*>(array.data));
  });
}

}  // namespace doppio::ops::cuda
