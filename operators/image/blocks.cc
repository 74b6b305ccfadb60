#include "doppio/operators/image/blocks.h"

namespace doppio::ops {
namespace {

// The shape of A with the height and the width of B.
Shape NarrowedShape(const InputSpec& a, const InputSpec& b) {
  const auto is_image = [](const Shape& shape) { return shape.rank() == 3 || shape.rank() == 4; };
  Require(is_image(a.shape) && is_image(b.shape) && a.shape[0] == b.shape[0],
          "A {} and B {} must have 3 or 4 dimensions, and the same batch", a, b);
  const int down = a.shape.rank() - 2;
  const Shape size = b.shape.From(b.shape.rank() - 2);
  Require(size[0] <= a.shape[down] && size[1] <= a.shape[down + 1],
          "B {} must be no higher and no wider than A {}", b, a);
  return a.shape.Before(down).Append(size);
}

}  // namespace

void BatchBlocks::Describe(Schema& op) {
  op.Input("X", kFixedSize, "[N, C, H, W].");
  op.Output("Y", to_batch ? "With block_size^2 times as many images."
                          : "With one image for every block_size^2.");
  op.Arg("block_size", block, "The side of a block.").Between(1, INT32_MAX);
  op.Arg("pad", pad, "The padding on each side that has none of its own.").Between(0, INT32_MAX);
  op.Arg("pad_t", pads[0], "At the top.").Between(0, INT32_MAX);
  op.Arg("pad_l", pads[1], "On the left.").Between(0, INT32_MAX);
  op.Arg("pad_b", pads[2], "At the bottom.").Between(0, INT32_MAX);
  op.Arg("pad_r", pads[3], "On the right.").Between(0, INT32_MAX);
  op.Arg("order", order, "Channels must be the second axis.").OneOf({"NCHW"});
}

Recipe BatchBlocks::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  Require(x.shape.rank() == 4, "{} must have 4 dimensions", x);
  const auto side = [&](int i) { return pads[i].value_or(pad); };
  const int64_t more_rows = side(0) + side(2);
  const int64_t more_columns = side(1) + side(3);
  const int64_t channels = x.shape[1];
  // The padded images are [images, channels, rows, block, columns, block].
  const int64_t images = to_batch ? x.shape[0] : x.shape[0] / (block * block);
  const int64_t rows = to_batch ? (x.shape[2] + more_rows) / block : x.shape[2];
  const int64_t columns = to_batch ? (x.shape[3] + more_columns) / block : x.shape[3];
  const Shape blocks = {images, channels, rows, block, columns, block};
  const Shape padded = {images, channels, rows * block, columns * block};
  Require(to_batch || (padded[2] >= more_rows && padded[3] >= more_columns),
          "{} makes images of {} by {}, which are smaller than their padding", x, padded[2],
          padded[3]);
  const Shape batch = {images * block * block, channels, rows, columns};
  const Shape space =
      to_batch ? x.shape : Shape{images, channels, padded[2] - more_rows, padded[3] - more_columns};
  Require(to_batch ? padded[2] == space[2] + more_rows && padded[3] == space[3] + more_columns
                   : batch == x.shape,
          "{}{} does not split into blocks of {} by {}", x, to_batch ? " with its padding" : "",
          block, block);
  io.SetOutput(0, x.dtype, to_batch ? batch : space);

  const Rearrangement spread = Rearrangement::Permuting(x.dtype, blocks, {3, 5, 0, 1, 2, 4});
  if (padded == space) return RearrangeRecipe(to_batch ? spread : spread.Reversed());
  Rearrangement crop = Rearrangement::Slicing(x.dtype, padded, space);
  crop.from = side(0) * padded[3] + side(1);
  const size_t bytes = TensorSpec(x.dtype, padded).bytes();
  return ChainRecipe("padded", 0, [=, forward = to_batch](const Toolkit& tools, Chain& chain) {
    const Slot whole = chain.Temporary(bytes);
    if (forward) chain.Add(tools.Zeros(bytes), {}, {whole});
    chain.Add(tools.Rearrange((forward ? crop : spread).Reversed()), {In(0)}, {whole});
    chain.Add(tools.Rearrange(forward ? spread : crop), {whole}, {Out(0)});
  });
}

void SpatialNarrowAs::Describe(Schema& op) {
  op.Input("A", kFixedSize, "[N, C, H, W] or [N, H, W].");
  op.Input("B", kFixedSize, "Likewise, and no higher or wider.").ShapeOnly();
  op.Output("C", "The top left of A.");
}

Recipe SpatialNarrowAs::Infer(Specs& io) {
  const auto [a, b] = io.inputs<2>();
  const TensorSpec c = {a.dtype, NarrowedShape(a, b)};
  io.SetOutput(0, c.dtype, c.shape);
  Recipe recipe = RearrangeRecipe(Rearrangement::Slicing(a.dtype, a.shape, c.shape));
  recipe.bytes = 2 * c.bytes();
  return recipe;
}

void SpatialNarrowAsGradient::Describe(Schema& op) {
  op.Input("A", kFixedSize, "The first forward input.").ShapeOnly();
  op.Input("B", kFixedSize, "The second.").ShapeOnly();
  op.Input("dC", kFixedSize, "The gradient of the result.");
  op.Output("dA", "Shaped like A.");
}

Recipe SpatialNarrowAsGradient::Infer(Specs& io) {
  const auto [a, b, dc] = io.inputs<3>();
  RequireSpec(dc, {a.dtype, NarrowedShape(a, b)});
  io.SetOutput(0, a.dtype, a.shape);
  const Rearrangement back = Rearrangement::Slicing(a.dtype, a.shape, dc.shape).Reversed();
  return ChainRecipe("padded", 0, [=, bytes = a.bytes()](const Toolkit& tools, Chain& chain) {
    chain.Add(tools.Zeros(bytes), {}, {Out(0)});
    chain.Add(tools.Rearrange(back), {In(2)}, {Out(0)});
  });
}

}  // namespace doppio::ops
