// What threads work out together. Every thread of the block must make each call.
#pragma once

#include <array>

#include "doppio/operators/cuda/kernel.cuh"

namespace doppio::ops::cuda {

template <class T>
__device__ __forceinline__ T FromLaneAt(T value, int distance) {
  return __shfl_xor_sync(kAllLanes, value, distance);
}

template <class T, size_t kSize>
__device__ __forceinline__ std::array<T, kSize> FromLaneAt(std::array<T, kSize> values,
                                                           int distance) {
#pragma unroll
  for (size_t k = 0; k < kSize; ++k) values[k] = FromLaneAt(values[k], distance);
  return values;
}

template <class V, class Combine>
__device__ __forceinline__ V FoldLanes(V value, int width, const Combine& combine) {
  for (int distance = width / 2; distance > 0; distance /= 2) {
    value = combine(value, FromLaneAt(value, distance));
  }
  return value;
}

// Folds the values of a team of `width` threads: a power of two, within a warp or else the whole
// block. The order is fixed, and as `combine` commutes they all get the same bits.
template <class V, class Combine>
__device__ __forceinline__ V FoldTeam(V value, int width, const Combine& combine) {
  static_assert(sizeof(V) <= sizeof(int4));
  value = FoldLanes(value, width < kWarpSize ? width : kWarpSize, combine);
  if (width <= kWarpSize) return value;
  const int warps = width / kWarpSize;
  __syncthreads();  // The last exchange has been read.
  if (LaneInWarp() == 0) ExchangeArray<V>()[ThreadInBlock() / kWarpSize] = value;
  __syncthreads();
  return FoldLanes(ExchangeArray<V>()[LaneInWarp() & (warps - 1)], warps, combine);
}

template <class T>
__device__ __forceinline__ T SumTeam(T value, int width) {
  return FoldTeam(value, width, [](T a, T b) { return a + b; });
}

template <class T>
struct Scan {
  T before;  // The sum over the threads before this one.
  T total;
};

template <class T>
__device__ __forceinline__ Scan<T> ScanWarp(T value) {
  T sum = value;
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T earlier = __shfl_up_sync(kAllLanes, sum, distance);
    if (LaneInWarp() >= distance) sum += earlier;
  }
  return {sum - value, __shfl_sync(kAllLanes, sum, kWarpSize - 1)};
}

// For a block of whole warps.
template <class T>
__device__ __forceinline__ Scan<T> ScanBlock(T value) {
  const int warp = ThreadInBlock() / kWarpSize;
  const Scan<T> own = ScanWarp(value);
  __syncthreads();  // The last exchange has been read.
  if (LaneInWarp() == 0) ExchangeArray<T>()[warp] = own.total;
  __syncthreads();
  const bool is_a_warp = LaneInWarp() < ThreadsInBlock() / kWarpSize;
  const Scan<T> warps = ScanWarp(is_a_warp ? ExchangeArray<T>()[LaneInWarp()] : T{0});
  return {own.before + __shfl_sync(kAllLanes, warps.before, warp), warps.total};
}

}  // namespace doppio::ops::cuda
