// The geometry that convolution and pooling share: a window that slides over an image.
#pragma once

#include <optional>
#include <vector>

#include "doppio/operators/common/extent.h"
#include "doppio/operators/common/order.h"

namespace doppio::ops {

struct Window {
  bool channels_last;
  int64_t batch;
  int64_t channels;
  std::vector<Extent> extents;  // One to three.

  // The product of one field over the axes: Product(&Extent::out).
  int64_t Product(int64_t Extent::*field) const;
  Shape Dims(int64_t Extent::*field) const;

  // The image as [planes, depth, height, width, inner]: for NCHW every channel is a plane, and for
  // NHWC the channels are `inner`. Missing axes have size 1.
  int64_t planes() const { return channels_last ? batch : batch * channels; }
  int64_t inner() const { return channels_last ? channels : 1; }
  std::array<Extent, 3> ThreeExtents() const {
    std::array<Extent, 3> three = {};
    std::copy_backward(extents.begin(), extents.end(), three.end());
    return three;
  }

  Shape OutputShape(int64_t output_channels) const;

  ChannelView View(int64_t view_channels, int64_t Extent::*size) const {
    return channels_last ? ChannelView{batch * Product(size), view_channels, 1}
                         : ChannelView{batch, view_channels, Product(size)};
  }
};

class WindowArgs {
 public:
  void Describe(Schema& op);
  // Only the pads and the order.
  void DescribePads(Schema& op);
  // With `adj` too.
  void DescribeTransposed(Schema& op);

  bool channels_last() const { return order_.channels_last(); }

  // The leading one of each axis, then the trailing ones.
  Integers Pads(size_t rank) const;

  // The sizes between the batch and the channels, or after them. Throws unless there are 1 to 3.
  Shape Spatial(const InputSpec& image) const;
  int64_t Channels(const InputSpec& image) const;

  // The kernel's sizes, if the arguments give them.
  std::optional<Shape> KernelSizes(int rank) const;

  // Those of the filters `w`, which have to agree with the arguments and suit `x`.
  Shape KernelOf(const InputSpec& x, const InputSpec& w) const;

  // Whether legacy_pad rounds the output size up.
  bool rounds_up() const;

  Window Slide(const InputSpec& image, const Shape& kernel) const;

  // The window that slides over an image of `channels` and gives one like `result`.
  Window SlideBack(const InputSpec& result, const Shape& kernel, int64_t channels) const;

 private:
  // Caffe2 spells each quantity three ways: `stride`, `strides`, or `stride_h` and `stride_w`.
  struct Spellings {
    std::optional<int64_t> all;
    std::optional<Integers> list;
    std::array<std::optional<int64_t>, 4> named;

    // `count` values, or none if no spelling is used. All that are used must agree. `names` are
    // those of `named`.
    std::optional<Integers> Resolve(std::string_view what, std::string_view names,
                                    size_t count) const;
  };

  // Both `in` and `out` are still `spatial`.
  std::vector<Extent> ExtentsOf(const Shape& spatial, const Shape& kernel) const;

  Spellings kernel_;
  Spellings stride_;
  Spellings dilation_;
  Spellings pad_;
  Spellings adj_;
  int64_t legacy_pad_ = 0;
  Order order_;
};

}  // namespace doppio::ops
