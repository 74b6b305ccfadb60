// The `order` argument of operators on images.
#pragma once

#include <string>

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct Order {
  std::string order = "NCHW";

  void Describe(Schema& op) {
    op.Arg("order", order, "Whether channels are the second axis or the last.")
        .OneOf({"NCHW", "NHWC"});
  }

  bool channels_last() const { return order == "NHWC"; }
};

// An image of any rank as [outer, channels, inner].
struct ChannelView {
  int64_t outer;
  int64_t channels;
  int64_t inner;

  static ChannelView Of(const Shape& shape, const Order& order) {
    const int axis = shape.Axis(order.channels_last() ? -1 : 1);
    return {shape.Before(axis).elements(), shape[axis], shape.From(axis + 1).elements()};
  }

  // The same, with errors that name the blob.
  static ChannelView Of(const InputSpec& x, const Order& order) {
    Require(x.shape.rank() >= 2, "{} has no channel axis", x);
    return Of(x.shape, order);
  }

  int64_t elements() const { return outer * channels * inner; }
  Shape shape() const { return {outer, channels, inner}; }
  // Of a value per channel, to broadcast against shape().
  Shape channel_shape() const { return {channels, 1}; }
};

}  // namespace doppio::ops
