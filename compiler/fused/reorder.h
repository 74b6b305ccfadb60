// The changes of order that the passes add, under names that tell them from the user's.
#pragma once

#include "doppio/operators/movement/layouts.h"

namespace doppio::ops {

// Batch, channels, height and width.
constexpr int kImageRank = 4;

struct ToChannelsLast : Reorder<true> {
  static constexpr std::string_view kName = "ToChannelsLast";

  static Recipe Infer(Specs& io) {
    Require(io.input(0).shape.rank() == kImageRank,
            "{} must have 4 dimensions: batch, channels, height and width", io.input(0));
    return Reorder::Infer(io);
  }
};

struct ToChannelsFirst : Reorder<false> {
  static constexpr std::string_view kName = "ToChannelsFirst";
};

}  // namespace doppio::ops
