// The sizes of a convolution. Its input is X, its filters are W and its output is Y.
#pragma once

#include "doppio/kernels/gemm/filters.h"
#include "doppio/kernels/layout/window.h"

namespace doppio::ops {

enum class ConvPass : uint8_t {
  kForward,         // (X, W) -> (Y)
  kFilterGradient,  // (X, dY) -> (dW)
  kInputGradient,   // (W, dY) -> (dX)
};

struct Convolution {
  Window window;
  int64_t filters;
  int64_t groups;
  bool direct_only = false;  // Rules out Winograd's algorithm.
  // Channels of Y that other layers write. Only the kernels for packed filters allow any.
  int64_t other_channels = 0;

  ChannelView input() const { return window.View(window.channels, &Extent::in); }
  ChannelView output() const { return window.View(filters, &Extent::out); }
  bool empty() const { return input().elements() == 0 || output().elements() == 0; }
  // The number of products in one element of Y.
  int64_t depth() const { return window.channels / groups * window.Product(&Extent::kernel); }
  // Those of the direct algorithm, products with the padding included. A gradient takes as many.
  double Flops() const {
    return 2 * static_cast<double>(depth()) * static_cast<double>(output().elements());
  }

  FilterLayout Filters() const {
    const int64_t channels = window.channels / groups;
    const int64_t taps = window.Product(&Extent::kernel);
    return window.channels_last
               ? FilterLayout{groups, filters / groups, channels, taps, depth(), 1, channels}
               : FilterLayout{groups, filters / groups, channels, taps, depth(), taps, 1};
  }
};

// Runs `kernel` on `parts` consecutive parts of a batch. From one to the next, the first two inputs
// and the output move on by these numbers of floats.
inline Kernel RepeatedOverBatch(Kernel kernel, int64_t parts, std::array<int64_t, 2> input_strides,
                                int64_t output_stride) {
  kernel.run = [=, run = std::move(kernel.run)](const Buffers& io) {
    for (int64_t i = 0; i < parts; ++i) {
      const std::array<const void*, 3> inputs = {io.in<float>(0) + i * input_strides[0],
                                                 io.in<float>(1) + i * input_strides[1],
                                                 io.in<float>(2)};
      run({inputs, std::array<void*, 1>{io.out<float>(0) + i * output_stride}, io.scratch,
           io.packed});
    }
  };
  return kernel;
}

}  // namespace doppio::ops
