// Our own matrix product. Its right factor is cut into strips of 16 columns, a cache line for each
// row, which is one layout for every SIMD target.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "doppio/operators/common/extent.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

constexpr int64_t kStrip = 16;

// The kernel takes this many rows of A at a time, and at most this many columns of B.
constexpr int64_t kBlockRows = 96;
constexpr int64_t kMaxPanelColumns = 4 * kStrip;

// A float32 sum of more blocks' results than this could miss the promised accuracy.
constexpr int64_t kBlocksPerSum = 128;

constexpr int64_t StripsOf(int64_t columns) { return internal::CeilDiv(columns, kStrip); }
constexpr int64_t InWholeStrips(int64_t columns) { return StripsOf(columns) * kStrip; }

// Holds values between two bounds, as Relu and Clip do. A NaN stays.
struct Clamp {
  static constexpr float kNoBound = std::numeric_limits<float>::infinity();
  float low = -kNoBound;
  float high = kNoBound;

  bool has_low() const { return low != -kNoBound; }
  bool has_high() const { return high != kNoBound; }
  explicit operator bool() const { return has_low() || has_high(); }
};

// What happens to a sum on its way out: clamp(sum * scale + shift + residual). Any may be left out.
struct Epilogue {
  // One for each column. A scale needs a shift.
  const float* scale = nullptr;
  const float* shift = nullptr;
  // Laid out like the result, which may take its place.
  const float* residual = nullptr;
  Clamp clamp;

  // For the part of the result that starts at `column`, and `offset` elements into it.
  Epilogue From(int64_t column, int64_t offset) const {
    return {scale != nullptr ? scale + column : nullptr,
            shift != nullptr ? shift + column : nullptr,
            residual != nullptr ? residual + offset : nullptr, clamp};
  }
};

// The left factor, read where it lies. A row may come in segments, as a filter's window does.
struct LeftFactor {
  static constexpr std::array<int64_t, 1> kOneSegment = {0};

  const float* first;
  int64_t segment_length;
  // Row i starts at row_offsets[i], or without those at i * row_stride.
  int64_t row_stride = 0;
  const int64_t* row_offsets = nullptr;
  int64_t step = 1;
  std::span<const int64_t> segments = kOneSegment;

  int64_t depth() const { return segment_length * std::ssize(segments); }
  const float* Row(int64_t i) const {
    return first + (row_offsets != nullptr ? row_offsets[i] : i * row_stride);
  }
};

// C = epilogue(A * B), with a depth of at least 1.
struct StripProduct {
  int64_t rows;
  int64_t columns;
  LeftFactor a;
  const float* b;  // [strips, depth, kStrip]
  float* c;
  int64_t c_stride;
  Epilogue epilogue = {};

  // The columns start at a strip.
  StripProduct Part(Interval own_rows, Interval own_columns) const {
    const int64_t offset = own_rows.begin * c_stride + own_columns.begin;
    StripProduct part = {own_rows.size(),
                         own_columns.size(),
                         a,
                         b + own_columns.begin * a.depth(),
                         c + offset,
                         c_stride,
                         epilogue.From(own_columns.begin, offset)};
    part.a.first += own_rows.begin * a.row_stride;
    if (a.row_offsets != nullptr) part.a.row_offsets += own_rows.begin;
    return part;
  }
};

// Computes it on the calling thread. Meanwhile it prefetches what follows B in memory.
using MultiplyFunction = void (*)(const StripProduct&);
MultiplyFunction ChooseMultiply();

// The same where each column has a left factor of its own, one element on from the last column's.
MultiplyFunction ChooseMultiplyByColumn();

// One of the strides is 1.
struct StridedMatrix {
  const float* first;
  int64_t row_stride;
  int64_t column_stride;

  static StridedMatrix Of(const float* first, int64_t rows, int64_t columns, bool transposed) {
    return {first, transposed ? 1 : columns, transposed ? rows : 1};
  }
  StridedMatrix From(int64_t row, int64_t column) const {
    return {first + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// Copies a matrix of [depth, columns] into strips, on the calling thread. Zeros fill up the last.
using PackFunction = void (*)(StridedMatrix from, int64_t depth, int64_t columns, float* to,
                              int64_t strip_stride);
PackFunction ChoosePack();

}  // namespace doppio::ops
