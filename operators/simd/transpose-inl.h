// Short rows waste most of a vector and pay for a fold across the lanes each. Turning a block of
// them so that every lane holds one row avoids both.
#if defined(DOPPIO_SIMD_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_TRANSPOSE_INL_H_
#undef DOPPIO_SIMD_TRANSPOSE_INL_H_
#else
#define DOPPIO_SIMD_TRANSPOSE_INL_H_
#endif

#include "doppio/operators/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
using Square = std::array<Vec<T>, kLanes<T>>;

// Dealing all elements into the even and the odd rotates the bits of each one's position by one.
// After as many deals as a lane number has bits, row and column have changed places.
template <class T, int64_t kSpan = kLanes<T>>
HWY_INLINE Square<T> Transposed(const Square<T>& rows) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kSpan > 1) {
    Square<T> dealt;
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes<T> / 2; ++i) {
      dealt[i] = hn::ConcatEven(Tag<T>(), rows[2 * i + 1], rows[2 * i]);
      dealt[i + kLanes<T> / 2] = hn::ConcatOdd(Tag<T>(), rows[2 * i + 1], rows[2 * i]);
    }
    return Transposed<T, kSpan / 2>(dealt);
  }
#endif
  return rows;
}

// Reads kLanes rows of `width` elements. `columns` needs room for a whole number of squares.
template <class T>
HWY_FLATTEN void LoadColumns(const T* rows, int64_t width, Vec<T>* columns) {
  ForEachVector<T>(0, width, [&](auto lanes) HWY_ATTR {
    Square<T> square;
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes<T>; ++i) square[i] = lanes.Load(rows + i * width);
    square = Transposed<T>(square);
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes<T>; ++i) columns[lanes.index + i] = square[i];
  });
}

// The reverse of LoadColumns.
template <class T>
HWY_FLATTEN void StoreColumns(const Vec<T>* columns, int64_t width, T* rows) {
  ForEachVector<T>(0, width, [&](auto lanes) HWY_ATTR {
    Square<T> square;
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes<T>; ++i) square[i] = columns[lanes.index + i];
    square = Transposed<T>(square);
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes<T>; ++i) lanes.Store(square[i], rows + i * width);
  });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
