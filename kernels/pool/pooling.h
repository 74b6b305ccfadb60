// The maximum or the mean of each window of an image.
#pragma once

#include "doppio/kernels/layout/window.h"
#include "doppio/runtime/kernel/kernel.h"

namespace doppio::ops {

struct Pooling {
  Window window;
  bool max;
  bool count_include_pad;

  ChannelView input() const { return window.View(window.channels, &Extent::in); }
  ChannelView output() const { return window.View(window.channels, &Extent::out); }
  // One for each element of each window.
  double Flops() const {
    return static_cast<double>(output().elements()) *
           static_cast<double>(window.Product(&Extent::kernel));
  }
};

// (X) -> (Y)
Kernel PreparePool(const Pooling& pooling, const CpuDevice& cpu);
Kernel PreparePool(const Pooling& pooling, const CudaDevice& gpu);

// (X, Y, dY) -> (dX)
Kernel PreparePoolGradient(const Pooling& pooling, const CpuDevice& cpu);
Kernel PreparePoolGradient(const Pooling& pooling, const CudaDevice& gpu);

}  // namespace doppio::ops
