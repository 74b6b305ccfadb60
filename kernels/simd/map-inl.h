// Element-wise loops, vectorised and threaded. A `body` should capture by value: each thread's copy
// then stays in registers, whereas captured references are reloaded after every store.
#if defined(DOPPIO_SIMD_MAP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_MAP_INL_H_
#undef DOPPIO_SIMD_MAP_INL_H_
#else
#define DOPPIO_SIMD_MAP_INL_H_
#endif

#include "doppio/kernels/layout/walk.h"
#include "doppio/kernels/simd/lanes-inl.h"
#include "doppio/runtime/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Calls `range(begin, end)` in parallel. Ranges start at multiples of 64, so that vectors stay
// aligned and no two threads write to one cache line.
template <class Range>
HWY_INLINE void ForAlignedRanges(int64_t count, const Range& range) {
  constexpr int64_t kBlock = 64;
  ParallelForDynamic(internal::CeilDiv(count, kBlock), kBlock, [&](Share share) HWY_ATTR {
    range(share.begin * kBlock, std::min(share.end * kBlock, count));
  });
}

template <class T, class Body>
HWY_NOINLINE HWY_FLATTEN void MapRange(int64_t begin, int64_t end, const Body body) {
  ForEachVector<T>(begin, end, body);
}

// Calls `body(lanes)` over [0, count).
template <class T, class Body>
void Map(int64_t count, const Body& body) {
  ForAlignedRanges(count,
                   [&](int64_t begin, int64_t end) HWY_ATTR { MapRange<T>(begin, end, body); });
}

template <class T, bool kRepeatA, bool kRepeatB, class Body>
HWY_NOINLINE HWY_FLATTEN void MapRows(const BroadcastWalk& walk, int64_t begin, int64_t end,
                                      const Body body) {
  const int64_t width = walk.row.size;
  const int64_t first_row = begin < width ? 0 : begin / width;
  Odometer row(walk.outer, first_row);
  for (int64_t start = first_row * width; start < end; start += width, row.Advance()) {
    int64_t from = std::max<int64_t>(begin - start, 0);
    const int64_t to = std::min(end - start, width);
    // A store across two cache lines costs double, so a long row first advances to a boundary.
    const int64_t misaligned = (start + from) & (kLanes<T> - 1);
    int64_t stop =
        misaligned > 0 && to - from >= 8 * kLanes<T> ? from + kLanes<T> - misaligned : to;
    for (; from < to; from = stop, stop = to) {
      ForEachVector<T>(from, stop, [&, a = row.a(), b = row.b()]<class L>(L lanes) HWY_ATTR {
        body(BroadcastLanes<L, kRepeatA, kRepeatB>{lanes, start, a, b});
      });
    }
  }
}

// Calls `body(BroadcastLanes<...>)` over the walk's full shape.
template <class T, class Body>
void Map(const BroadcastWalk& walk, const Body& body) {
  if (walk.elements == 0) return;
  ForAlignedRanges(walk.elements, [&](int64_t begin, int64_t end) HWY_ATTR {
    if (walk.row.stride_a == 0) return MapRows<T, true, false>(walk, begin, end, body);
    if (walk.row.stride_b == 0) return MapRows<T, false, true>(walk, begin, end, body);
    MapRows<T, false, false>(walk, begin, end, body);
  });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
