// The changes of order that the passes add, under names that tell them from the user's.
#pragma once

#include "doppio/operators/movement/layouts.h"

namespace doppio::ops {

// Batch, channels, height and width. An image of one spatial axis has one less.
constexpr int kImageRank = 4;

constexpr bool IsImageRank(int rank) { return rank == kImageRank || rank == kImageRank - 1; }

// It checks the rank, so the passes may rely on that where they do not know the input's.
template <bool kToLast>
struct ImageReorder : Reorder<kToLast> {
  static constexpr std::string_view kName = kToLast ? "ToChannelsLast" : "ToChannelsFirst";
  int64_t rank = kImageRank;

  void Describe(Schema& op) {
    Reorder<kToLast>::Describe(op);
    op.Arg("rank", rank, "That of X.");
  }
  Recipe Infer(Specs& io) const {
    Require(io.input(0).shape.rank() == rank, "{} must have {} dimensions: batch, channels{}",
            io.input(0), rank, rank == kImageRank ? ", height and width" : " and length");
    return Reorder<kToLast>::Infer(io);
  }
};

using ToChannelsLast = ImageReorder<true>;
using ToChannelsFirst = ImageReorder<false>;

}  // namespace doppio::ops
