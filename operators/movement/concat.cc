#include "doppio/operators/movement/concat.h"

#include <limits>

namespace doppio::ops {
namespace {

Integers SplitSizes(Specs& io, const Split& args, int64_t total) {
  if (io.input_count() > 1) {
    Require(args.split.empty(), "the sizes are given twice, as an argument and as an input");
    return io.ReadIntegers(1);
  }
  if (!args.split.empty()) return args.split;
  const int count = io.output_count();
  Require(args.uneven || total % count == 0,
          "an axis of {} in {} does not split evenly into {} outputs", total, io.input(0), count);
  Integers sizes(count, (total + count - 1) / count);
  for (int64_t& size : sizes) {
    size = std::min(size, total);
    total -= size;
  }
  return sizes;
}

}  // namespace

void ConcatArgs::Describe(Schema& op) {
  op.Arg("axis", axis, "The axis of the whole tensor; if absent, 1 for NCHW and 3 for NHWC.");
  op.Arg("add_axis", add_axis, "With `axis`: the pieces lack that axis, and are stacked along it.");
  order.Describe(op);
}

void Concat::Describe(Schema& op) {
  op.Inputs("X", kAnyType, "Of one type, and of one shape but for the axis.");
  op.Output("Y", "The pieces, in order.");
  op.OptionalOutput("split_info",
                    "Each piece's size along the axis, as int32. The gradient needs it.");
  args.Describe(op);
}

Pieces Concat::Join(Specs& io, Quantization y) const {
  const InputSpec first = io.input(0);
  const int axis =
      args.Stacks() ? first.shape.Append({1}).Axis(args.Axis()) : first.Axis(args.Axis());
  const Shape before = first.shape.Before(axis);
  const Shape after = first.shape.From(args.Stacks() ? axis : axis + 1);

  Pieces pieces = {first.dtype, before.elements(), {}, after.elements()};
  pieces.sizes.reserve(io.input_count());
  Shape whole = args.Stacks() ? before.Append({0}).Append(after) : first.shape.With(axis, 0);
  for (int i = 0; i < io.input_count(); ++i) {
    const InputSpec x = io.input(i);
    const bool same_rank = x.shape.rank() == first.shape.rank();
    const int64_t size = args.Stacks() || !same_rank ? 1 : x.shape[axis];
    Require(x.dtype == first.dtype &&
                x.shape == (args.Stacks() ? first.shape : first.shape.With(axis, size)),
            "{} cannot be joined to {} along axis {}", x, first, axis);
    Require(size <= std::numeric_limits<int32_t>::max() || io.output_count() == 1,
            "{} is too long for the int32 of split_info", x);
    pieces.sizes.push_back(size);
    whole = whole.With(axis, whole[axis] + size);
  }
  io.SetOutput(0, first.dtype, whole, y);
  if (io.output_count() == 1) return pieces;
  io.SetOutput(1,
               Tensor::Of<int32_t>({io.input_count()}, {pieces.sizes.begin(), pieces.sizes.end()}));
  return pieces;
}

void Concat::Gradient(Backward& g) {
  Require(g.output_count() == 2,
          "the gradient needs the second output, split_info; name a blob for it");
  std::vector<GradientBlob> gradients;
  gradients.reserve(g.input_count());
  for (int i = 0; i < g.input_count(); ++i) gradients.push_back(g.GradIn(i));
  g.Emit(Split::kName, {g.GradOut(0), g.Out(1)}, gradients);
}

void Split::Describe(Schema& op) {
  op.Input("X", kAnyType, "The tensor to cut.");
  op.OptionalInput("split", kIndices, "The size of each piece, in place of the argument.");
  op.Outputs("Y", "The pieces, in order.");
  op.Arg("split", split, "The size of each piece.").AtLeast(0);
  op.Arg("uneven", uneven, "Without sizes: rounds the size up, so the last pieces may be smaller.");
  args.Describe(op);
}

Pieces Split::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  const int axis = x.Axis(args.Axis());
  const Shape before = x.shape.Before(axis);
  const Shape after = x.shape.From(axis + 1);
  const Integers sizes = SplitSizes(io, *this, x.shape[axis]);
  Require(std::ssize(sizes) == io.output_count(), "there are {} sizes for {} outputs", sizes.size(),
          io.output_count());

  int64_t left = x.shape[axis];
  for (int i = 0; i < io.output_count(); ++i) {
    Require(sizes[i] >= 0 && sizes[i] <= left && (i + 1 < io.output_count() || sizes[i] == left),
            "the sizes do not add up to the {} of axis {} in {}", x.shape[axis], axis, x);
    Require(!args.Stacks() || sizes[i] == 1, "with add_axis=1, {} needs {} outputs of size 1", x,
            x.shape[axis]);
    left -= sizes[i];
    io.SetOutput(i, x.dtype, args.Stacks() ? before.Append(after) : x.shape.With(axis, sizes[i]));
  }
  return {x.dtype, before.elements(), sizes, after.elements()};
}

void Split::Gradient(Backward& g) {
  std::vector<GradientBlob> gradients;
  gradients.reserve(g.output_count());
  for (int i = 0; i < g.output_count(); ++i) gradients.push_back(g.GradOut(i));
  g.Emit(Concat::kName, gradients, {g.GradIn(0)});
}

}  // namespace doppio::ops
