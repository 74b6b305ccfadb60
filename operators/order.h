// The `order` argument of operators on images.
#pragma once

#include <string>

#include "doppio/kernels/layout/channel_view.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct Order {
  std::string order = "NCHW";

  void Describe(Schema& op) {
    op.Arg("order", order, "Whether channels are the second axis or the last.")
        .OneOf({"NCHW", "NHWC"});
  }

  bool channels_last() const { return order == "NHWC"; }

  ChannelView View(const InputSpec& x) const {
    Require(x.shape.rank() >= 2, "{} must have at least 2 dimensions: batch and channels", x);
    const int axis = x.shape.Axis(channels_last() ? -1 : 1);
    return {x.shape.Before(axis).elements(), x.shape[axis], x.shape.From(axis + 1).elements()};
  }
};

}  // namespace doppio::ops
