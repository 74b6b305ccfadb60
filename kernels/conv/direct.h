// Direct convolution on the CPU. With channels last, each of its three passes is a matrix product
// whose A holds the windows of an image. The convolution must not be empty.
#pragma once

#include "doppio/kernels/conv/convolution.h"

namespace doppio::ops {

// One filter for each channel. They are packed as a single group with one channel.
inline bool IsDepthwise(const Convolution& conv) {
  return conv.groups > 1 && conv.groups == conv.filters && conv.groups == conv.window.channels;
}

inline FilterLayout PackedLayoutOf(const Convolution& conv) {
  FilterLayout layout = conv.Filters();
  if (IsDepthwise(conv)) std::swap(layout.groups, layout.filters);
  return layout;
}

// Where the results go: the strides of the images, of three spatial axes and of the channels.
struct OutputStrides {
  std::array<int64_t, 4> pixels;
  int64_t channel;

  // Those of dense images. `size` says whether they have the size of the input or of the output.
  static OutputStrides Of(const Window& window, int64_t channels, int64_t Extent::*size);
};

// (X, packed filters, scale, shift, residual) -> (Y). The last three may be null, and a residual
// needs a Y with channels last and no gaps between its rows.
Kernel PrepareDirect(const Convolution& conv, const OutputStrides& y, Clamp clamp,
                     const CpuDevice& cpu);

// (X, W, b) -> (Y)
Kernel PrepareDirectConv(const Convolution& conv, const CpuDevice& cpu);

// (W, dY) -> (dX)
Kernel PrepareDirectInputGradient(const Convolution& conv, const CpuDevice& cpu);

// (X, dY) -> (dW)
Kernel PrepareDirectFilterGradient(const Convolution& conv, const CpuDevice& cpu);

}  // namespace doppio::ops
