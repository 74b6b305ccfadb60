// Short rows waste most of a vector and pay for a fold across the lanes each. Turning a block of
// them so that every lane holds one row avoids both.
//
// Shuffles that cross 16 bytes are slow, so the loads and stores do that part: they move 16 bytes
// at a time, and the shuffles only turn squares of that size.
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
constexpr int64_t kSide = std::min<int64_t>(kLanes<T>, 16 / sizeof(T));

// A square of kSide by kSide in each 16 bytes.
template <class T>
using Squares = std::array<Vec<T>, kSide<T>>;

// Riffling the two halves rotates the bits of each element's position by one. After as many
// riffles as a column number has bits, row and column have changed places.
template <class T, int64_t kSpan = kSide<T>>
HWY_INLINE Squares<T> Transposed(const Squares<T>& rows) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kSpan > 1) {
    Squares<T> riffled;
#pragma GCC unroll 2
    for (int64_t i = 0; i < kSide<T> / 2; ++i) {
      riffled[2 * i] = InterleaveLower(Tag<T>(), rows[i], rows[i + kSide<T> / 2]);
      riffled[2 * i + 1] = InterleaveUpper(Tag<T>(), rows[i], rows[i + kSide<T> / 2]);
    }
    return Transposed<T, kSpan / 2>(riffled);
  }
#endif
  return rows;
}

// kSide elements from every kSide-th row.
template <class D, class T>
HWY_INLINE hn::Vec<D> LoadSides(D tag, const T* first, [[maybe_unused]] int64_t width) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf >= kSide<T>) {
    const hn::Half<D> half;
    return Combine(tag, LoadSides(half, first + kHalf * width, width),
                   LoadSides(half, first, width));
  }
#endif
  return LoadU(tag, first);
}

template <class D, class T>
HWY_INLINE void StoreSides(hn::Vec<D> values, D tag, T* first, [[maybe_unused]] int64_t width) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf >= kSide<T>) {
    const hn::Half<D> half;
    StoreSides(LowerHalf(half, values), half, first, width);
    return StoreSides(UpperHalf(half, values), half, first + kHalf * width, width);
  }
#endif
  StoreU(values, tag, first);
}

// Calls `turn(column)` on strips of kSide columns. The last overlaps the one before.
template <class T, class Turn>
HWY_INLINE void ForEachStrip(int64_t width, const Turn& turn) {
  for (int64_t column = 0; column + kSide<T> < width; column += kSide<T>) turn(column);
  turn(width - kSide<T>);
}

// Reads kLanes rows of `width` elements.
template <class T>
HWY_FLATTEN void LoadColumns(const T* rows, int64_t width, Vec<T>* columns) {
  if (width < kSide<T>) {
    for (int64_t column = 0; column < width; ++column) {
      T* lanes = Elements<T>(columns + column);
      for (int64_t row = 0; row < kLanes<T>; ++row) lanes[row] = rows[row * width + column];
    }
    return;
  }
  ForEachStrip<T>(width, [=](int64_t column) HWY_ATTR {
    Squares<T> squares;
#pragma GCC unroll 4
    for (int64_t i = 0; i < kSide<T>; ++i)
      squares[i] = LoadSides(Tag<T>(), rows + i * width + column, width);
    squares = Transposed<T>(squares);
#pragma GCC unroll 4
    for (int64_t i = 0; i < kSide<T>; ++i) columns[column + i] = squares[i];
  });
}

// The reverse of LoadColumns.
template <class T>
HWY_FLATTEN void StoreColumns(Vec<T>* columns, int64_t width, T* rows) {
  if (width < kSide<T>) {
    for (int64_t column = 0; column < width; ++column) {
      const T* lanes = Elements<T>(columns + column);
      for (int64_t row = 0; row < kLanes<T>; ++row) rows[row * width + column] = lanes[row];
    }
    return;
  }
  ForEachStrip<T>(width, [=](int64_t column) HWY_ATTR {
    Squares<T> squares;
#pragma GCC unroll 4
    for (int64_t i = 0; i < kSide<T>; ++i) squares[i] = columns[column + i];
    squares = Transposed<T>(squares);
#pragma GCC unroll 4
    for (int64_t i = 0; i < kSide<T>; ++i)
      StoreSides(squares[i], Tag<T>(), rows + i * width + column, width);
  });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
