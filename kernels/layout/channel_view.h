#pragma once

#include "doppio/runtime/tensor/shape.h"

namespace doppio::ops {

// A tensor of any rank as [outer, channels, inner].
struct ChannelView {
  int64_t outer;
  int64_t channels;
  int64_t inner;

  int64_t elements() const { return outer * channels * inner; }
  Shape shape() const { return {outer, channels, inner}; }
  // The shape of one value for each channel, which broadcasts to shape().
  Shape channel_shape() const { return {channels, 1}; }
};

}  // namespace doppio::ops
