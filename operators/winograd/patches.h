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
};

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
