// A depthwise convolution with channels last, a row of the output at a time.
#pragma once

#include "doppio/kernels/gemm/config.h"
#include "doppio/kernels/layout/extent.h"

namespace doppio::ops {

struct DepthwiseRow {
  Extent down;
  Extent across;
  int64_t channels;
  int64_t row;
  // Holds the image from `first_row` on, as far as it is needed.
  const float* x;
  int64_t first_row;
  const float* filters;  // [panels, height, width, kPanelWidth]
  // Both start at this row.
  Epilogue epilogue;
  float* y;
};

using DepthwiseFunction = void (*)(const DepthwiseRow&);
DepthwiseFunction ChooseDepthwise(const Extent& across);

}  // namespace doppio::ops
