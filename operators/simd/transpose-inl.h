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

// Calls `body(first)` on stretches of kSize that cover `count`. The last overlaps the one before.
template <int64_t kSize, class Body>
HWY_INLINE void CoverWith(int64_t count, const Body& body) {
  for (int64_t first = 0; first < count; first += kSize) body(std::min(first, count - kSize));
}

template <class T, class Load, class Store>
HWY_INLINE void TurnSquares(const Load& load, const Store& store) {
  Squares<T> squares;
#pragma GCC unroll 4
  for (int64_t i = 0; i < kSide<T>; ++i) squares[i] = load(i);
  squares = Transposed<T>(squares);
#pragma GCC unroll 4
  for (int64_t i = 0; i < kSide<T>; ++i) store(i, squares[i]);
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
  CoverWith<kSide<T>>(width, [=](int64_t column) HWY_ATTR {
    TurnSquares<T>([=](int64_t i)
                       HWY_ATTR { return LoadSides(Tag<T>(), rows + i * width + column, width); },
                   [=](int64_t i, Vec<T> v) HWY_ATTR { columns[column + i] = v; });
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
  CoverWith<kSide<T>>(width, [=](int64_t column) HWY_ATTR {
    TurnSquares<T>([=](int64_t i) HWY_ATTR { return columns[column + i]; },
                   [=](int64_t i, Vec<T> v)
                       HWY_ATTR { StoreSides(v, Tag<T>(), rows + i * width + column, width); });
  });
}

// to[column][row] = from[row][column], for matrices that do not overlap.
template <class T>
HWY_NOINLINE HWY_FLATTEN void Transpose(const T* from, int64_t from_stride, int64_t rows,
                                        int64_t columns, T* to, int64_t to_stride) {
  const Tag<T> d;
  if (rows >= kLanes<T> && columns >= kSide<T>) {
    CoverWith<kLanes<T>>(rows, [&](int64_t row) HWY_ATTR {
      CoverWith<kSide<T>>(columns, [&](int64_t column) HWY_ATTR {
        TurnSquares<T>(
            [&](int64_t i) HWY_ATTR {
              return LoadSides(d, from + (row + i) * from_stride + column, from_stride);
            },
            [&](int64_t i, Vec<T> v)
                HWY_ATTR { StoreU(v, d, to + (column + i) * to_stride + row); });
      });
    });
  } else if (rows >= kSide<T> && columns >= kLanes<T>) {
    CoverWith<kLanes<T>>(columns, [&](int64_t column) HWY_ATTR {
      CoverWith<kSide<T>>(rows, [&](int64_t row) HWY_ATTR {
        TurnSquares<T>(
            [&](int64_t i) HWY_ATTR { return LoadU(d, from + (row + i) * from_stride + column); },
            [&](int64_t i, Vec<T> v)
                HWY_ATTR { StoreSides(v, d, to + (column + i) * to_stride + row, to_stride); });
      });
    });
  } else if (rows == 3 && to_stride == 3 &&
             columns >= kLanes<T>) {  // The planes of a colour image.
    CoverWith<kLanes<T>>(columns, [&](int64_t column) HWY_ATTR {
      const auto row = [&](int64_t i)
                           HWY_ATTR { return LoadU(d, from + i * from_stride + column); };
      StoreInterleaved3(row(0), row(1), row(2), d, to + 3 * column);
    });
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
