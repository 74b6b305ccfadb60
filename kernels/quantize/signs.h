// Integer products take their left operand as uint8. An int8 one is shifted by 128 first, and so is
// its zero point, which leaves their difference as it was.
#pragma once

#include "doppio/kernels/chain/chain.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

inline constexpr TypeList<uint8_t, int8_t> kEightBitIntegers;

// What is added to a value of `dtype` to make it a uint8.
constexpr int32_t UnsignedShift(DType dtype) { return dtype == DType::kInt8 ? 128 : 0; }

// An element of an array of uint8 or int8.
inline int32_t EightBitValue(DType dtype, const void* array, int64_t index) {
  return (static_cast<const uint8_t*>(array)[index] ^ UnsignedShift(dtype)) - UnsignedShift(dtype);
}

// (X) -> (Y). Adds 128 to an int8, or takes it from a uint8.
inline Kernel PrepareSignFlip(int64_t count) {
  return {"shift", [count](const Buffers& io) {
            ParallelForDynamic(count, 1, [&](Share share) {
              const auto* from = io.in<uint8_t>(0);
              auto* to = io.out<uint8_t>(0);
#pragma omp simd
              for (int64_t i = share.begin; i < share.end; ++i) to[i] = from[i] ^ 0x80;
            });
          }};
}

// Returns the slot in which the chain's later links find `bytes` as uint8.
inline Slot AsUnsigned(Chain& chain, Slot bytes, DType dtype, int64_t count) {
  if (dtype == DType::kUInt8) return bytes;
  const Slot shifted = chain.Temporary(count);
  chain.Add(PrepareSignFlip(count), {bytes}, {shifted});
  return shifted;
}

}  // namespace doppio::ops
