// Our own matrix product. Its right factor is cut into strips of 16 columns, a cache line for each
// row, which is one layout for every SIMD target.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

constexpr int64_t kStrip = 16;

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
};

// Computes it on the calling thread. Meanwhile it prefetches what follows B in memory.
using MultiplyFunction = void (*)(const StripProduct&);
MultiplyFunction ChooseMultiply();

// The same on all threads, which changes no bit.
void MultiplyInParallel(MultiplyFunction multiply, const StripProduct& product, int threads);

}  // namespace doppio::ops
