// Vector loops that access no element outside their range. A `Lanes` is the position of one vector
// in an array, and masks the loads and stores of the last, partial one.
// Every *-inl.h is compiled once for each SIMD target, so it has Highway's toggling guard.
#if defined(DOPPIO_SIMD_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_LANES_INL_H_
#undef DOPPIO_SIMD_LANES_INL_H_
#else
#define DOPPIO_SIMD_LANES_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
using Mask = hn::Mask<Tag<T>>;
// A constant, since the build leaves out the targets whose vectors have no fixed length.
template <class T>
constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

template <class T>
HWY_INLINE Vec<T> Splat(T value) {
  return hn::Set(Tag<T>(), value);
}

template <class T>
HWY_INLINE T* Elements(Vec<T>* vectors) {
  return reinterpret_cast<T*>(vectors);
}

template <class T>
HWY_NOINLINE Vec<T> LoadThroughCopy(const T* first, int64_t count) {
  std::array<T, kLanes<T>> copy = {};
  for (int64_t i = 0; i < kLanes<T> && i < count; ++i) copy[i] = first[i];
  return hn::LoadU(Tag<T>(), copy.data());
}

template <class T>
HWY_NOINLINE void StoreThroughCopy(Vec<T> values, T* first, int64_t count) {
  std::array<T, kLanes<T>> copy;
  hn::StoreU(values, Tag<T>(), copy.data());
  for (int64_t i = 0; i < kLanes<T> && i < count; ++i) first[i] = copy[i];
}

// `count` elements from `index` on. A loop body takes `auto lanes`, so it also handles the tail.
template <class T, bool kFull>
struct Lanes {
  using Element = T;
  // Only these targets have masked loads and stores that cannot fault.
  static constexpr bool kHasMaskedMoves = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;

  int64_t index;
  int64_t count = kLanes<T>;

  // Lanes past the end are zero.
  HWY_INLINE Vec<T> Load(const T* array) const {
    if constexpr (kFull) {
      return hn::LoadU(Tag<T>(), array + index);
    } else if constexpr (kHasMaskedMoves) {
      return hn::MaskedLoad(hn::FirstN(Tag<T>(), count), Tag<T>(), array + index);
    } else {
      return LoadThroughCopy(array + index, count);
    }
  }

  HWY_INLINE void Store(Vec<T> values, T* array) const {
    if constexpr (kFull) {
      hn::StoreU(values, Tag<T>(), array + index);
    } else if constexpr (kHasMaskedMoves) {
      hn::BlendedStore(values, hn::FirstN(Tag<T>(), count), Tag<T>(), array + index);
    } else {
      StoreThroughCopy(values, array + index, count);
    }
  }

  // Sets the lanes past the end to `fill`.
  HWY_INLINE Vec<T> Padded(Vec<T> values, T fill) const {
    if constexpr (kFull) return values;
    return hn::IfThenElse(hn::FirstN(Tag<T>(), count), values, Splat(fill));
  }
};

template <class T>
using FullLanes = Lanes<T, true>;
template <class T>
using PartialLanes = Lanes<T, false>;

// Calls `body(lanes)` over [begin, end).
template <class T, class Body>
HWY_INLINE void ForEachVector(int64_t begin, int64_t end, const Body& body) {
  int64_t i = begin;
  for (; i + kLanes<T> <= end; i += kLanes<T>) body(FullLanes<T>{i});
  if constexpr (kLanes<T> != 1) {
    if (i < end) body(PartialLanes<T>{i, end - i});
  }
}

// Lanes of a full-sized tensor, and the matching lanes of operands A and B, which broadcast to it.
// kRepeatA and kRepeatB mean that the operand has one value for the whole row.
template <class L, bool kRepeatA, bool kRepeatB>
struct BroadcastLanes {
  using T = typename L::Element;

  L lanes;
  // The row's offset in the full tensor, in A and in B.
  int64_t full;
  int64_t a;
  int64_t b;

  HWY_INLINE Vec<T> Full(const T* array) const { return lanes.Load(array + full); }
  HWY_INLINE Vec<T> A(const T* array) const {
    return kRepeatA ? Splat(array[a]) : lanes.Load(array + a);
  }
  HWY_INLINE Vec<T> B(const T* array) const {
    return kRepeatB ? Splat(array[b]) : lanes.Load(array + b);
  }
  HWY_INLINE void Store(Vec<T> values, T* array) const { lanes.Store(values, array + full); }
};

// Applies a scalar `function(a[i], b[i])` to each lane, where Highway has no vector version.
template <class T, class Function>
HWY_NOINLINE Vec<T> LaneByLane(Vec<T> a, Vec<T> b, const Function& function) {
  std::array<T, kLanes<T>> left;
  std::array<T, kLanes<T>> right;
  hn::StoreU(a, Tag<T>(), left.data());
  hn::StoreU(b, Tag<T>(), right.data());
  for (int64_t i = 0; i < kLanes<T>; ++i) left[i] = function(left[i], right[i]);
  return hn::LoadU(Tag<T>(), left.data());
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
