// Reads, transforms and writes Winograd's square tiles. The functions take a panel of channels at a
// time: kPanelWidth consecutive floats for each pixel or point.
#pragma once

#include "doppio/kernels/gemm/config.h"

namespace doppio::ops {

// The most points along a side of a tile, and the most pixels, which two phases have.
constexpr int64_t kMaxPoints = 8;
constexpr int64_t kMaxTilePixels = 2 * kMaxPoints;

// Up to this many pixels, a row of a patch is too short for the hardware prefetcher.
constexpr int64_t kShortRow = 52;

// The sizes and strides of one group of channels of a batch. One of the first two strides is 1.
struct ImageLayout {
  int64_t channel_stride;
  int64_t pixel_stride;
  int64_t image_stride;
  int64_t channels;
  int64_t height;
  int64_t width;
  // The dilation: from one row or column of a patch to the next.
  int64_t down;
  int64_t across;

  int64_t Offset(int64_t image, int64_t row, int64_t column) const {
    return image * image_stride + (row * width + column) * pixel_stride;
  }
};

// Those i below `count` for which start + i * step lies in [0, size).
inline Interval Inside(int64_t start, int64_t count, int64_t step, int64_t size) {
  const auto steps_to = [&](int64_t position) {
    if (position <= start) return int64_t{0};
    if (position > start + (count - 1) * step) return count;
    return step == 1 ? position - start : internal::CeilDiv(position - start, step);
  };
  return {steps_to(0), steps_to(size)};
}

// A rectangle of pixels or windows that may overhang the image, and the panel of channels from
// `channel` on.
struct Patch {
  int64_t image;
  int64_t top;
  int64_t left;
  int64_t rows;
  int64_t columns;
  int64_t channel;
};

// Whether a square lacks its last row, and its last column.
struct Missing {
  bool row = false;
  bool column = false;

  int64_t RowsOf(int64_t side) const { return side - (row ? 1 : 0); }
  int64_t ColumnsOf(int64_t side) const { return side - (column ? 1 : 0); }
};

// A square of pixels, taps or points, each with one panel of channels. A transform takes what is
// missing for zeros, and does not write it. Its target may lack only what its source does.
template <class T>
struct TileView {
  T* first;
  int64_t row_stride;
  int64_t column_stride;
  Missing missing = {};

  T* At(int64_t row, int64_t column) const {
    return first + row * row_stride + column * column_stride;
  }
};

// Views are passed by reference. A copy would load them in wider pieces than they were stored in,
// and such a load waits for all earlier stores, many of which miss the cache.
using Transform = void (*)(const TileView<const float>& from, const TileView<float>& to);

// `evaluate` takes a filter, or a tile of results, to the points.
struct TransformPair {
  Transform evaluate;
  Transform gather;  // Its transpose.
};

struct Transforms {
  Transform interpolate;
  TransformPair filter;
  TransformPair output;

  // These copy between an NCHW or NHWC image and a `buffer` of [rows, columns, kPanelWidth].
  // `read` gives zeros outside the image, and points into the image itself where it can.
  TileView<const float> (*read)(const ImageLayout& layout, const float* data, const Patch& patch,
                                float* buffer);
  // May change `buffer`. Only an image with its channels last can have a residual.
  void (*write)(const ImageLayout& layout, float* buffer, const Patch& patch,
                const Epilogue& epilogue, float* data);
};

// `points` is 4, 6 or 8, and more than `kernel`, which is 2 to 5.
Transforms ChooseTransforms(int64_t points, int64_t kernel);

}  // namespace doppio::ops
