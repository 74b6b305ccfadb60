// The kernels of our own that convolutions use on a GPU.
#pragma once

#include "doppio/kernels/cuda/image_indexer.h"
#include "doppio/kernels/gemm/gemm_kernels.h"

namespace doppio::ops::cuda {

// Copies one image into another, moved by `shift` along the spatial axes. What falls outside is cut
// off, and what is left over is 0.
void CopyShifted(const internal::Queue& queue, const ImageIndexer& source, const float* from,
                 const std::array<int64_t, 3>& shift, const ImageIndexer& target, float* to);

// The windows of a convolution that is not empty. Pixels are numbered through all the images.
struct ConvWindows {
  bool channels_last;
  int64_t images;
  int64_t groups;
  int64_t channels;  // In each group.
  std::array<Extent, 3> extents;

  constexpr int64_t taps() const {
    return extents[0].kernel * extents[1].kernel * extents[2].kernel;
  }
};

// A slab of the window matrix holds the windows of the output pixels in `rows`. With channels last
// it is [rows, groups, taps, channels]. Otherwise it is [groups, channels, taps, rows], and there
// must be just one image.
void CopyWindows(const internal::Queue& queue, const ConvWindows& windows, Interval rows,
                 const float* x, const AnyFloatOutput& slab);

// The other way: adds each element of a slab to the one of X that it stands for. All of those are
// among `pixels`.
void AddWindows(const internal::Queue& queue, const ConvWindows& windows, Interval rows,
                const float* slab, Interval pixels, float* x);

// What a block's shared memory and a grid's height allow.
constexpr int64_t kMaxDepthwiseTaps = 256;
constexpr int64_t kMaxDepthwiseChannels = 1 << 20;

// A convolution with channels last, one channel and one filter in each group, and W of [groups,
// taps]. X is rounded to the type of W. The rows of Y may have other channels too.
void DepthwiseConv(const internal::Queue& queue, const ConvWindows& windows, const float* x,
                   const AnyFloatInput& w, const EpilogueArgs& epilogue, float* y,
                   int64_t other_channels);

}  // namespace doppio::ops::cuda
