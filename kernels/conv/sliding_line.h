// A direct convolution with few filters, for one line of the output. As a matrix product it would
// load an input for each multiply-add. Here an input serves all three windows that hold it.
#pragma once

#include "doppio/kernels/gemm/config.h"

namespace doppio::ops {

struct SlidingLine {
  static constexpr int64_t kFilterWidth = 3;
  static constexpr int64_t kMinPixels = 14;
  // All of a result's terms go into one float32 sum.
  static constexpr int64_t kMaxDepth = 512;

  const float* x;  // The first window, with channels last.
  std::span<const int64_t> window_rows;
  int64_t x_stride;  // From pixel to pixel.
  int64_t channels;
  int64_t pixels;
  const float* filters;  // [panels, window rows, kFilterWidth, channels, kPanelWidth]
  int64_t filter_count;
  float* y;
  int64_t y_stride;
  Epilogue epilogue;
};

using SlideFunction = void (*)(const SlidingLine&);

// For a stride of 1 or 2. Null if the matrix product is as fast.
SlideFunction ChooseSlide(int64_t stride, int64_t channels, int64_t filters);

}  // namespace doppio::ops
