// The geometry that convolution and pooling share: a window that slides over a batch of images.
#pragma once

#include <vector>

#include "doppio/kernels/layout/channel_view.h"
#include "doppio/kernels/layout/extent.h"

namespace doppio::ops {

struct Window {
  bool channels_last;
  int64_t batch;
  int64_t channels;
  std::vector<Extent> extents;  // One for each of 1 to 3 spatial axes.

  // One field of every axis, as in Dims(&Extent::out), and the product of those.
  Shape Dims(int64_t Extent::*field) const {
    Shape dims;
    for (const Extent& extent : extents) dims = dims.Append({extent.*field});
    return dims;
  }
  int64_t Product(int64_t Extent::*field) const { return Dims(field).elements(); }

  // The image as [planes, depth, height, width, inner]: for NCHW every channel is a plane, and for
  // NHWC the channels are `inner`. Missing axes have size 1.
  int64_t planes() const { return channels_last ? batch : batch * channels; }
  int64_t inner() const { return channels_last ? channels : 1; }
  std::array<Extent, 3> ThreeExtents() const {
    std::array<Extent, 3> three = {};
    std::copy_backward(extents.begin(), extents.end(), three.end());
    return three;
  }

  Shape InputShape() const { return ShapeOf(channels, Dims(&Extent::in)); }
  Shape OutputShape(int64_t out_channels) const {
    return ShapeOf(out_channels, Dims(&Extent::out));
  }
  Shape ShapeOf(int64_t image_channels, const Shape& spatial) const {
    return channels_last ? Shape{batch}.Append(spatial).Append({image_channels})
                         : Shape{batch, image_channels}.Append(spatial);
  }
  ChannelView View(int64_t view_channels, int64_t Extent::*size) const {
    return channels_last ? ChannelView{batch * Product(size), view_channels, 1}
                         : ChannelView{batch, view_channels, Product(size)};
  }
};

}  // namespace doppio::ops
