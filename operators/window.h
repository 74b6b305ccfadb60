// The arguments that convolution and pooling share, which describe a sliding Window.
#pragma once

#include <optional>
#include <vector>

#include "doppio/kernels/layout/window.h"
#include "doppio/operators/order.h"

namespace doppio::ops {

class WindowArgs {
 public:
  void Describe(Schema& op);
  // Only the pads and the order.
  void DescribePads(Schema& op);
  // With `ceil_mode` too.
  void DescribePooling(Schema& op);
  // With `adj` and `output_shape` too.
  void DescribeTransposed(Schema& op);

  bool channels_last() const { return order_.channels_last(); }

  // The leading pad of each axis, then the trailing ones.
  Integers Pads(size_t rank) const;

  // The sizes of the spatial axes. Throws unless there are 1 to 3.
  Shape Spatial(const InputSpec& image) const;
  int64_t Channels(const InputSpec& image) const;

  // The kernel's sizes, if the arguments give them.
  std::optional<Shape> KernelSizes(int rank) const;

  // The kernel's sizes in `w`, which must agree with the arguments and with the rank of `x`.
  Shape KernelOf(const InputSpec& x, const InputSpec& w) const;

  // Whether legacy_pad=3 rounds the output size up.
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

  // Sets both `in` and `out` to `spatial`; the caller corrects one of them.
  std::vector<Extent> ExtentsOf(const Shape& spatial, const Shape& kernel) const;

  // Whether the pads follow from the image's size.
  bool pads_to_same() const;
  // Sets the two pads, which add up to `total`.
  void SplitPadding(Extent& extent, int64_t total) const;
  // Sets `out`, and the pads that follow from it.
  void SetOutputSize(Extent& e, const InputSpec& image) const;

  Spellings kernel_;
  Spellings stride_;
  Spellings dilation_;
  Spellings pad_;
  Spellings adj_;
  int64_t legacy_pad_ = 0;
  std::string auto_pad_ = "NOTSET";
  bool ceil_mode_ = false;
  Integers output_shape_;
  Order order_;
};

}  // namespace doppio::ops
