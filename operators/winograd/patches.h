// Between an image, in either order, and the strips that the transforms work on.
#pragma once

#include "doppio/operators/winograd/transforms.h"

namespace doppio::ops {

// The channels of one group of a batch. Either of the first two strides is 1.
struct Planes {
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

// A rectangle of pixels that may overhang the image, and the strip of channels from `channel` on.
struct Patch {
  int64_t image;
  int64_t top;
  int64_t left;
  int64_t rows;
  int64_t columns;
  int64_t channel;
};

// `buffer` is [rows, columns, kStrip].
struct PatchFunctions {
  // Gives zeros where the image has nothing. It points into the image itself if it can.
  StripGrid<const float> (*read)(const Planes& planes, const float* data, const Patch& patch,
                                 float* buffer);
  // May change `buffer`. Only an image with its channels last can have a residual.
  void (*write)(const Planes& planes, float* buffer, const Patch& patch, const Epilogue& epilogue,
                float* data);
};

PatchFunctions ChoosePatchFunctions();

}  // namespace doppio::ops
