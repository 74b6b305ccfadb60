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
    io.SetOutput(0, x.dtype, x.shape, x.quantization);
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

template <bool kToSpace>
struct MoveBlocks : Composed {
  static constexpr std::string_view kName = kToSpace ? "DepthToSpace" : "SpaceToDepth";
  static constexpr std::string_view kDoc =
      kToSpace ? "Spreads the channels of each pixel over a square block of pixels."
               : "Collects each square block of pixels into the channels of one pixel.";
  int64_t block = 1;
  std::string mode = "DCR";

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "[N, C, H, W].");
    op.Output("Y", "With as many elements.");
    op.Arg("block_size", block, "The side of a block.").AtLeast(1);
    op.Arg("mode", mode,
           "The deep channels are [block, block, C] for DCR, [C, block, block] for CRD.")
        .OneOf({"DCR", "CRD"});
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    Require(x.shape.rank() == 4, "{} must have 4 dimensions", x);
    const int64_t area = Shape{block, block}.elements();
    Require(kToSpace ? x.shape[1] % area == 0 : x.shape[2] % block == 0 && x.shape[3] % block == 0,
            "{} does not split into blocks of {} by {}", x, block, block);
    const int64_t n = x.shape[0];
    const int64_t c = x.shape[1] / (kToSpace ? area : 1);
    const int64_t h = x.shape[2] / (kToSpace ? 1 : block);
    const int64_t w = x.shape[3] / (kToSpace ? 1 : block);
    const bool dcr = mode == "DCR";
    const Shape deep = dcr ? Shape{n, block, block, c, h, w} : Shape{n, c, block, block, h, w};
    const Shape wide = {n, c, h, block, w, block};
    if constexpr (kToSpace) {
      io.SetOutput(0, x.dtype, {n, c, h * block, w * block});
      return RearrangeRecipe(Rearrangement::Permuting(
          x.dtype, deep, dcr ? Integers{0, 3, 4, 1, 5, 2} : Integers{0, 1, 4, 2, 5, 3}));
    } else {
      io.SetOutput(0, x.dtype, {n, c * area, h, w});
      return RearrangeRecipe(Rearrangement::Permuting(
          x.dtype, wide, dcr ? Integers{0, 3, 5, 1, 2, 4} : Integers{0, 1, 3, 5, 2, 4}));
    }
  }
  static void Gradient(Backward& g) {
    g.Emit(MoveBlocks<!kToSpace>::kName, {g.GradOut(0)}, {g.GradIn(0)});
  }
};

}  // namespace doppio::ops
