// Reductions and scans across threads. A thread group is `width` adjacent threads: a power of two
// up to a warp, or else the whole block. Every thread of the block must make each call.
#pragma once

#include <array>

#include "doppio/kernels/cuda/kernel.cuh"

namespace doppio::ops::cuda {

template <class T>
__device__ __forceinline__ T ShuffleXor(T value, int distance) {
  return __shfl_xor_sync(kFullMask, value, distance);
}

template <class T, size_t kSize>
__device__ __forceinline__ std::array<T, kSize> ShuffleXor(std::array<T, kSize> values,
                                                           int distance) {
#pragma unroll
  for (size_t k = 0; k < kSize; ++k) values[k] = ShuffleXor(values[k], distance);
  return values;
}

template <class V, class Combine>
__device__ __forceinline__ V WarpReduce(V value, int width, const Combine& combine) {
  for (int distance = width / 2; distance > 0; distance /= 2) {
    value = combine(value, ShuffleXor(value, distance));
  }
  return value;
}

// Reduces over a group. The order is fixed and `combine` commutes, so all get the same bits.
template <class V, class Combine>
__device__ __forceinline__ V GroupReduce(V value, int width, const Combine& combine) {
  static_assert(sizeof(V) <= sizeof(int4));
  value = WarpReduce(value, width < kWarpSize ? width : kWarpSize, combine);
  if (width <= kWarpSize) return value;
  const int warps = width / kWarpSize;
  __syncthreads();  // Earlier reads of the exchange array must finish first.
  if (LaneInWarp() == 0) ExchangeArray<V>()[ThreadInBlock() / kWarpSize] = value;
  __syncthreads();
  return WarpReduce(ExchangeArray<V>()[LaneInWarp() & (warps - 1)], warps, combine);
}

template <class T>
__device__ __forceinline__ T GroupSum(T value, int width) {
  return GroupReduce(value, width, [](T a, T b) { return a + b; });
}

template <class T>
struct ScanResult {
  T before;  // The exclusive prefix sum.
  T total;
};

template <class T>
__device__ __forceinline__ ScanResult<T> WarpScan(T value) {
  T sum = value;
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T earlier = __shfl_up_sync(kFullMask, sum, distance);
    if (LaneInWarp() >= distance) sum += earlier;
  }
  return {sum - value, __shfl_sync(kFullMask, sum, kWarpSize - 1)};
}

// Requires a block of whole warps.
template <class T>
__device__ __forceinline__ ScanResult<T> BlockScan(T value) {
  const int warp = ThreadInBlock() / kWarpSize;
  const ScanResult<T> own = WarpScan(value);
  __syncthreads();  // Earlier reads of the exchange array must finish first.
  if (LaneInWarp() == 0) ExchangeArray<T>()[warp] = own.total;
  __syncthreads();
  const bool has_warp = LaneInWarp() < ThreadsInBlock() / kWarpSize;
  const ScanResult<T> warps = WarpScan(has_warp ? ExchangeArray<T>()[LaneInWarp()] : T{0});
  return {own.before + __shfl_sync(kFullMask, warps.before, warp), warps.total};
}

}  // namespace doppio::ops::cuda
