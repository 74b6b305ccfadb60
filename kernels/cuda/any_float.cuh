// Reads and writes the arrays of any_float.h, converting to and from the kernel's compute type T.
#pragma once

#include <cuda_fp16.h>

#include "doppio/kernels/cuda/any_float.h"
#include "doppio/kernels/cuda/pack.cuh"
#include "doppio/runtime/tensor/half.h"

namespace doppio::ops::cuda {

// Returns `visitor(S{})`, where S is the element type in memory.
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
  if constexpr (std::is_same_v<S, Float16>) {
    return __half2float(__half_raw{stored.bits});
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return ToFloat(stored);
  } else {
    return stored;
  }
}

template <class S, class T>
__device__ __forceinline__ S Narrow(T value) {
  if constexpr (std::is_same_v<S, Float16>) {
    return {__half_raw(__float2half_rn(value)).x};
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return RoundTo<S>(value);
  } else {
    return value;
  }
}

template <class T>
__device__ __forceinline__ T Read(const AnyFloatInput& array, int64_t i) {
  return VisitStorage<T>(
      array.storage, [&]<class S>(S) -> T { return Widen(static_cast<const S*>(array.data)[i]); });
}

template <class T>
__device__ __forceinline__ Pack<T> Read(const AnyFloatInput& array, PackRange<T> at) {
  return VisitStorage<T>(array.storage, [&]<class S>(S) -> Pack<T> {
    return MapPack([](S stored) { return Widen(stored); },
                   at.Load(static_cast<const S*>(array.data)));
  });
}

template <class T>
__device__ __forceinline__ void Write(T value, const AnyFloatOutput& array, int64_t i) {
  VisitStorage<T>(array.storage,
                  [&]<class S>(S) { static_cast<S*>(array.data)[i] = Narrow<S>(value); });
}

template <class T>
__device__ __forceinline__ void Write(const Pack<T>& values, const AnyFloatOutput& array,
                                      PackRange<T> at) {
  VisitStorage<T>(array.storage, [&]<class S>(S) {
    at.Store(MapPack([](T value) { return Narrow<S>(value); }, values),
             static_cast<S*>(array.data));
  });
}

}  // namespace doppio::ops::cuda
