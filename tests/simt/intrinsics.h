// CUDA's intrinsics for a host compiler. It is force-included before each .cu file.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstring>
#include <numbers>
#include <utility>

#include "doppio/tests/simt/grid.h"
#include "doppio/tests/simt/launch.h"

#undef __forceinline__
#undef __launch_bounds__
#define __forceinline__ inline
#define __launch_bounds__(...)

inline void __syncthreads(int line = __builtin_LINE()) { doppio::simt::SyncBlock(false, line); }

inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return doppio::simt::SyncBlock(vote != 0, line) ? 1 : 0;
}

template <class T>
T __shfl_sync(unsigned mask, T value, unsigned lane, int line = __builtin_LINE()) {
  static_assert(std::is_arithmetic_v<T>);
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = doppio::simt::SyncWarp(mask, bits, line)[lane % doppio::simt::kWarpSize];
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned distance, int line = __builtin_LINE()) {
  return __shfl_sync(mask, value, threadIdx.x ^ distance, line);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int line = __builtin_LINE()) {
  const unsigned lane = threadIdx.x % doppio::simt::kWarpSize;
  return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane, line);
}

inline unsigned __ballot_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
  const auto& votes = doppio::simt::SyncWarp(mask, vote != 0 ? 1 : 0, line);
  unsigned ballot = 0;
  for (unsigned lane = 0; lane < votes.size(); ++lane) ballot |= votes[lane] << lane;
  return ballot;
}

inline int __any_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
  return __ballot_sync(mask, vote, line) != 0 ? 1 : 0;
}

// Fibers switch only at barriers, so every other operation is already atomic.
inline void __threadfence() {}

template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, value);
}

template <class T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, value < *address ? value : *address);
}

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return atomicExch(address, *address == expected ? value : *address);
}

// Only for integers: the order of a floating-point sum would change its bits from run to run.
template <std::integral T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, *address + value);
}

template <class T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, *address | value);
}

inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
inline float cospif(float x) { return static_cast<float>(std::cos(std::numbers::pi * x)); }
inline double sinpi(double x) { return std::sin(std::numbers::pi * x); }
inline double cospi(double x) { return std::cos(std::numbers::pi * x); }
