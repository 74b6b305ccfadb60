// Operators that move the channels of images.
#pragma once

#include "doppio/operators/order.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

template <bool kToLast>
struct Reorder : Composed {
  static constexpr std::string_view kName = kToLast ? "NCHW2NHWC" : "NHWC2NCHW";
  static constexpr std::string_view kDoc =
      kToLast ? "Moves the second axis to the end." : "Moves the last axis to the second place.";

  static void Describe(Schema& op) {
    op.Input("X", kAnyType, "Three or more axes.");
    op.Output("Y", "In the other order.");
  }
  static Recipe Infer(Specs& io) {
    const InputSpec x = io.input(0);
    Require(x.shape.rank() >= 3, "{} must have at least 3 dimensions: batch, channels and space",
            x);
    const int cut = kToLast ? 2 : x.shape.rank() - 1;
    const Shape rows = x.shape.Before(cut).From(1);
    const Shape columns = x.shape.From(cut);
    io.SetOutput(0, x.dtype, x.shape.Before(1).Append(columns).Append(rows));
    return RearrangeRecipe(Rearrangement::Permuting(
        x.dtype, {x.shape[0], rows.elements(), columns.elements()}, {0, 2, 1}));
  }
  static void Gradient(Backward& g) {
    g.Emit(Reorder<!kToLast>::kName, {g.GradOut(0)}, {g.GradIn(0)});
  }
};

template <bool kForward>
struct Shuffle : Composed {
  static constexpr std::string_view kName = kForward ? "ChannelShuffle" : "ChannelShuffleGradient";
  static constexpr std::string_view kDoc =
      kForward ? "Takes a channel from each group in turn." : "Undoes ChannelShuffle.";
  int64_t group = 1;
  Order order;

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "Two or more axes.");
    op.Output("Y", "Shaped like X.");
    op.Arg("group", group, "The number of groups.").AtLeast(1);
    order.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const auto [outer, channels, inner] = order.View(x);
    Require(channels % group == 0, "the {} channels of {} do not split into {} groups", channels, x,
            group);
    io.SetOutput(0, x.dtype, x.shape);
    const int64_t rows = kForward ? group : channels / group;
    const int64_t columns = kForward ? channels / group : group;
    return RearrangeRecipe(
        Rearrangement::Permuting(x.dtype, {outer, rows, columns, inner}, {0, 2, 1, 3}));
  }
  static void Gradient(Backward& g) {
    g.Emit(Shuffle<!kForward>::kName, {g.GradOut(0)}, {g.GradIn(0)});
  }
};

using ChannelShuffle = Shuffle<true>;

}  // namespace doppio::ops
