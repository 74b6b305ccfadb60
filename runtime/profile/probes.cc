#include "doppio/runtime/profile/probes.h"

#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/runtime/profile/probes.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace doppio::internal::HWY_NAMESPACE {

double ArithmeticProbe(float* data) {
  constexpr size_t kRows = 10, kDepth = 256, kRepeats = 64;
  const hwy::HWY_NAMESPACE::ScalableTag<float> tag;
  const size_t lanes = Lanes(tag);
  decltype(Zero(tag)) sums[kRows];
#pragma GCC unroll 10
  for (size_t row = 0; row < kRows; ++row) sums[row] = Load(tag, data + row * lanes);
  for (size_t step = 0; step < kRepeats * kDepth; ++step) {
    const auto factor = Load(tag, data + step % kDepth * lanes);
#pragma GCC unroll 10
    for (size_t row = 0; row < kRows; ++row) sums[row] = MulAdd(factor, factor, sums[row]);
  }
#pragma GCC unroll 10
  for (size_t row = 0; row < kRows; ++row)
    Store(Min(sums[row], Set(tag, 1)), tag, data + row * lanes);
  return static_cast<double>(2 * kRows * kDepth * kRepeats * lanes);
}

void MemoryProbe(float* data, size_t bytes) {
  // Streams that are whole pages apart would make loads wait for unrelated stores.
  constexpr size_t kStagger = 256;
  const hwy::HWY_NAMESPACE::ScalableTag<float> tag;
  const size_t count = bytes / sizeof(float) / 3 - kStagger;
  const float* const a = data + count;
  const float* const b = a + count;
#pragma GCC unroll 4
  for (size_t i = 0; i < count; i += Lanes(tag))
    Store(Min(Load(tag, a + i), Load(tag, b + i)), tag, data + i);
}

}  // namespace doppio::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::internal {

HWY_EXPORT(ArithmeticProbe);
HWY_EXPORT(MemoryProbe);

void RunScalarProbe(float* data) {
  const auto* table = reinterpret_cast<const uint8_t*>(data);
  const auto next = [&](uint64_t hash) { return hash * 0x9e3779b97f4a7c15 + table[hash >> 54]; };
  uint64_t a = 1, b = 2, c = 3, d = 4;
  for (int step = 0; step < 16384; ++step) a = next(a), b = next(b), c = next(c), d = next(d);
  [[maybe_unused]] const volatile uint64_t result = a ^ b ^ c ^ d;
}

double RunArithmeticProbe(float* data) { return HWY_DYNAMIC_DISPATCH(ArithmeticProbe)(data); }

void RunMemoryProbe(float* data, size_t bytes) { HWY_DYNAMIC_DISPATCH(MemoryProbe)(data, bytes); }

}  // namespace doppio::internal
#endif
