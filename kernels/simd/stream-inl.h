// Writes part of a result. A result too large for the caches gets non-temporal stores, which do not
// read each cache line first. Call hwy::FlushStream before another thread may read it.
#if defined(DOPPIO_SIMD_STREAM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_STREAM_INL_H_
#undef DOPPIO_SIMD_STREAM_INL_H_
#else
#define DOPPIO_SIMD_STREAM_INL_H_
#endif

#include <hwy/cache_control.h>

#include "doppio/kernels/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// From this size on, the start of a result has left the caches before anything reads it.
constexpr size_t kStreamingBytes = size_t{16} << 20;

// `vector(index)` supplies the whole cache lines, and `plain(begin, end)` writes the rest.
template <class T, class Plain, class Vector>
HWY_INLINE void StreamLines(int64_t count, T* to, size_t result_bytes, const Plain& plain,
                            const Vector& vector) {
  constexpr int64_t kLine = 64 / sizeof(T);
  if (result_bytes < kStreamingBytes || kLanes<T> == 1) return plain(0, count);
  int64_t done = std::min<int64_t>(count, -reinterpret_cast<uintptr_t>(to) / sizeof(T) % kLine);
  plain(0, done);
  for (; done + kLine <= count; done += kLine) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kLine; i += kLanes<T>)
      Stream(vector(done + i), Tag<T>(), to + done + i);
  }
  plain(done, count);
}

// Both write `count` elements of a result that has `result_bytes` in all.
template <class T>
HWY_INLINE void StreamCopy(const T* from, int64_t count, T* to, size_t result_bytes) {
  StreamLines(
      count, to, result_bytes,
      [=](int64_t begin, int64_t end) { std::copy(from + begin, from + end, to + begin); },
      [=](int64_t i) HWY_ATTR { return LoadU(Tag<T>(), from + i); });
}

template <class T>
HWY_INLINE void StreamFill(T value, int64_t count, T* to, size_t result_bytes) {
  const auto plain = [=](int64_t begin, int64_t end) HWY_ATTR {
    ForEachVector<T>(begin, end, [=](auto lanes) HWY_ATTR { lanes.Store(Splat(value), to); });
  };
  StreamLines(count, to, result_bytes, plain, [=](int64_t) HWY_ATTR { return Splat(value); });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
