// Transposes in registers. A short row wastes most of a vector and needs a reduction across lanes;
// transposing several so that each lane holds one row avoids both.
//
// A block is 16 bytes of a vector, as in Highway. Shuffles across blocks are slow, so loads and
// stores move the blocks, and shuffles only transpose the square matrix in each.
#if defined(DOPPIO_SIMD_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_TRANSPOSE_INL_H_
#undef DOPPIO_SIMD_TRANSPOSE_INL_H_
#else
#define DOPPIO_SIMD_TRANSPOSE_INL_H_
#endif

#include "doppio/kernels/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
constexpr int64_t kPerBlock = std::min<int64_t>(kLanes<T>, 16 / sizeof(T));

// One square matrix in each block; vector i holds row i of them all.
template <class T>
using Squares = std::array<Vec<T>, kPerBlock<T>>;

// Interleaving the two halves rotates the bits of each element's position by one. After as many
// rounds as a column number has bits, rows and columns have changed places.
template <class T, int64_t kSpan = kPerBlock<T>>
HWY_INLINE Squares<T> Transposed(const Squares<T>& rows) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kSpan > 1) {
    Squares<T> zipped;
#pragma GCC unroll 2
    for (int64_t i = 0; i < kPerBlock<T> / 2; ++i) {
      zipped[2 * i] = InterleaveLower(Tag<T>(), rows[i], rows[i + kPerBlock<T> / 2]);
      zipped[2 * i + 1] = InterleaveUpper(Tag<T>(), rows[i], rows[i + kPerBlock<T> / 2]);
    }
    return Transposed<T, kSpan / 2>(zipped);
  }
#endif
  return rows;
}

// Loads one block from every kPerBlock<T>-th row.
template <class D, class T>
HWY_INLINE hn::Vec<D> LoadBlocks(D tag, const T* first, [[maybe_unused]] int64_t width) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf >= kPerBlock<T>) {
    const hn::Half<D> half;
    return Combine(tag, LoadBlocks(half, first + kHalf * width, width),
                   LoadBlocks(half, first, width));
  }
#endif
  return LoadU(tag, first);
}

template <class D, class T>
HWY_INLINE void StoreBlocks(hn::Vec<D> values, D tag, T* first, [[maybe_unused]] int64_t width) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf >= kPerBlock<T>) {
    const hn::Half<D> half;
    StoreBlocks(LowerHalf(half, values), half, first, width);
    return StoreBlocks(UpperHalf(half, values), half, first + kHalf * width, width);
  }
#endif
  StoreU(values, tag, first);
}

// Calls `body(first)` for ranges of kSize that cover `count`. The last may overlap its neighbour.
template <int64_t kSize, class Body>
HWY_INLINE void ForEachSpan(int64_t count, const Body& body) {
  for (int64_t first = 0; first < count; first += kSize) body(std::min(first, count - kSize));
}

template <class T, class Load, class Store>
HWY_INLINE void TransposeBlocks(const Load& load, const Store& store) {
  Squares<T> squares;
#pragma GCC unroll 4
  for (int64_t i = 0; i < kPerBlock<T>; ++i) squares[i] = load(i);
  squares = Transposed<T>(squares);
#pragma GCC unroll 4
  for (int64_t i = 0; i < kPerBlock<T>; ++i) store(i, squares[i]);
}

// Transposes kLanes rows of `width` elements into `width` vectors.
template <class T>
HWY_FLATTEN void LoadColumns(const T* rows, int64_t width, Vec<T>* columns) {
  if (width < kPerBlock<T>) {
    for (int64_t column = 0; column < width; ++column) {
      T* lanes = Elements<T>(columns + column);
      for (int64_t row = 0; row < kLanes<T>; ++row) lanes[row] = rows[row * width + column];
    }
    return;
  }
  ForEachSpan<kPerBlock<T>>(width, [=](int64_t column) HWY_ATTR {
    TransposeBlocks<T>(
        [=](int64_t i) HWY_ATTR { return LoadBlocks(Tag<T>(), rows + i * width + column, width); },
        [=](int64_t i, Vec<T> v) HWY_ATTR { columns[column + i] = v; });
  });
}

// The reverse of LoadColumns.
template <class T>
HWY_FLATTEN void StoreColumns(Vec<T>* columns, int64_t width, T* rows) {
  if (width < kPerBlock<T>) {
    for (int64_t column = 0; column < width; ++column) {
      const T* lanes = Elements<T>(columns + column);
      for (int64_t row = 0; row < kLanes<T>; ++row) rows[row * width + column] = lanes[row];
    }
    return;
  }
  ForEachSpan<kPerBlock<T>>(width, [=](int64_t column) HWY_ATTR {
    TransposeBlocks<T>([=](int64_t i) HWY_ATTR { return columns[column + i]; },
                       [=](int64_t i, Vec<T> v) HWY_ATTR {
                         StoreBlocks(v, Tag<T>(), rows + i * width + column, width);
                       });
  });
}

// to[column][row] = from[row][column], for matrices that do not overlap.
template <class T>
HWY_NOINLINE HWY_FLATTEN void Transpose(const T* from, int64_t from_stride, int64_t rows,
                                        int64_t columns, T* to, int64_t to_stride) {
  const Tag<T> d;
  if (rows >= kLanes<T> && columns >= kPerBlock<T>) {
    ForEachSpan<kLanes<T>>(rows, [&](int64_t row) HWY_ATTR {
      ForEachSpan<kPerBlock<T>>(columns, [&](int64_t column) HWY_ATTR {
        TransposeBlocks<T>(
            [&](int64_t i) HWY_ATTR {
              return LoadBlocks(d, from + (row + i) * from_stride + column, from_stride);
            },
            [&](int64_t i, Vec<T> v)
                HWY_ATTR { StoreU(v, d, to + (column + i) * to_stride + row); });
      });
    });
  } else if (rows >= kPerBlock<T> && columns >= kLanes<T>) {
    ForEachSpan<kLanes<T>>(columns, [&](int64_t column) HWY_ATTR {
      ForEachSpan<kPerBlock<T>>(rows, [&](int64_t row) HWY_ATTR {
        TransposeBlocks<T>(
            [&](int64_t i) HWY_ATTR { return LoadU(d, from + (row + i) * from_stride + column); },
            [&](int64_t i, Vec<T> v)
                HWY_ATTR { StoreBlocks(v, d, to + (column + i) * to_stride + row, to_stride); });
      });
    });
  } else if (rows == 3 && to_stride == 3 &&
             columns >= kLanes<T>) {  // The planes of a colour image.
    ForEachSpan<kLanes<T>>(columns, [&](int64_t column) HWY_ATTR {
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
