// Transpose, Slice, Expand and Tile.
#pragma once

#include <bitset>

#include "doppio/kernels/layout/broadcast.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct Transpose : Composed {
  static constexpr std::string_view kName = "Transpose";
  static constexpr std::string_view kDoc = "Puts the axes in another order.";
  Integers axes;
  bool inverse = false;

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "Any shape.");
    op.Output("Y", "Its axis i is X's axes[i].");
    op.Arg("axes", axes, "Each axis once; reversed if absent.");
    op.Arg("inverse", inverse, "Undoes that order instead.");
  }
  // Axis i of the result is axis Order(x)[i] of `x`.
  Integers Order(const InputSpec& x) const {
    const int rank = x.shape.rank();
    Require(axes.empty() || std::ssize(axes) == rank, "axes has {} values, but X is {}",
            axes.size(), x);
    Integers order(rank);
    std::bitset<Shape::kMaxRank> seen;
    for (int i = 0; i < rank; ++i) {
      const int axis = axes.empty() ? rank - 1 - i : x.Axis(axes[i]);
      Require(!seen[axis], "axes names axis {} twice", axis);
      seen.set(axis);
      order[inverse ? axis : i] = inverse ? i : axis;
    }
    return order;
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const Rearrangement copy = Rearrangement::Permuting(x.dtype, x.shape, Order(x));
    io.SetOutput(0, x.dtype, copy.shape(), x.quantization);
    return RearrangeRecipe(copy);
  }
  void Gradient(Backward& g) const {
    g.Emit(kName, {g.GradOut(0)}, {g.GradIn(0)}, {{"inverse", !inverse}});
  }
};

struct SliceArgs : Composed {
  Integers starts;
  Integers ends;

  struct Cut {
    Shape part;
    Rearrangement copy;
  };

  void DescribeArgs(Schema& op) {
    op.Arg("starts", starts,
           "The first position along each leading axis. A negative b means size + 1 + b.");
    op.Arg("ends", ends, "The position after the last; so -1 takes all the rest.");
  }

  // As in Caffe2, bounds past the end stop there.
  Cut Resolve(Specs& io, bool from_inputs) const {
    const InputSpec x = io.input(0);
    const Integers first = from_inputs ? io.ReadIntegers(1) : starts;
    const Integers last = from_inputs ? io.ReadIntegers(2) : ends;
    Require(first.size() == last.size() && std::ssize(first) <= x.shape.rank(),
            "there are {} starts and {} ends, but there must be as many of each, and at most one "
            "for each axis of {}",
            first.size(), last.size(), x);
    Shape part = x.shape;
    int64_t offset = 0;
    for (int axis = 0; axis < std::ssize(first); ++axis) {
      const int64_t size = x.shape[axis];
      if (size == 0) continue;
      const auto position = [size](int64_t bound) {
        return bound < 0 ? size + 1 + bound : std::min(bound, size);
      };
      const int64_t begin = position(first[axis]);
      const int64_t end = position(last[axis]);
      Require(begin >= 0 && begin <= end, "cannot take {} to {} along axis {} of {}", first[axis],
              last[axis], axis, x);
      part = part.With(axis, end - begin);
      offset += begin * x.shape.From(axis + 1).elements();
    }
    Cut cut = {part, Rearrangement::Slicing(x.dtype, x.shape, part)};
    cut.copy.from = offset;
    return cut;
  }
};

struct Slice : SliceArgs {
  static constexpr std::string_view kName = "Slice";
  static constexpr std::string_view kDoc = "A range along each axis.";

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "Any shape.");
    op.OptionalInput("starts", kIndices, "With `ends`, in place of the arguments.");
    op.OptionalInput("ends", kIndices, "With `starts`.");
    op.Output("Y", "With as many axes as X.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    Require(io.input_count() != 2, "takes both starts and ends as inputs, or neither");
    const Cut cut = Resolve(io, io.input_count() == 3);
    const TensorSpec y = {io.input(0).dtype, cut.part};
    io.SetOutput(0, y.dtype, y.shape, io.input(0).quantization);
    Recipe recipe = RearrangeRecipe(cut.copy);
    recipe.bytes = 2 * y.bytes();
    return recipe;
  }
  static void Gradient(Backward& g) {
    if (g.input_count() == 1)
      return g.Emit("SliceGradient", {g.In(0), g.GradOut(0)}, {g.GradIn(0)});
    g.Emit("SliceGradient", {g.In(0), g.In(1), g.In(2), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct SliceGradient : SliceArgs {
  static constexpr std::string_view kName = "SliceGradient";
  static constexpr std::string_view kDoc = "Puts dY in its place among zeros.";

  void Describe(Schema& op) {
    op.Input("X", kFixedSize, "The forward input.").ShapeOnly();
    if (op.given_inputs() != 2) {
      op.Input("starts", kIndices,
               "Left out, with `ends`, if the forward pass has them as arguments.");
      op.Input("ends", kIndices, "With `starts`.");
    }
    op.Input("dY", kFixedSize, "The gradient of the result.");
    op.Output("dX", "Shaped like X.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const TensorSpec x = io.input(0);
    const int dy = io.input_count() - 1;
    const Cut cut = Resolve(io, dy == 3);
    RequireSpec(io.input(dy), {x.dtype, cut.part});
    io.SetOutput(0, x.dtype, x.shape);
    return ChainRecipe("strided", 0, [=](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Zeros(x.bytes()), {}, {Out(0)});
      chain.Add(tools.Rearrange(cut.copy.Reversed()), {In(dy)}, {Out(0)});
    });
  }
};

inline Recipe RepeatRecipe(DType dtype, const Shape& small, const Shape& full) {
  return RearrangeRecipe({dtype, MergedAxes(full, small, full)});
}

struct Expand : Composed {
  static constexpr std::string_view kName = "Expand";
  static constexpr std::string_view kDoc = "Broadcasts X against a shape.";

  static void Describe(Schema& op) {
    op.Input("X", kAnyType, "Any shape.");
    op.Input("shape", kIndices, "A size of -1 counts as 1.");
    op.Output("Y", "Of the broadcast shape.");
  }
  static Recipe Infer(Specs& io) {
    const InputSpec x = io.input(0);
    Integers sizes = io.ReadIntegers(1);
    std::ranges::replace(sizes, -1, 1);
    const std::optional<Shape> y = BroadcastShape(x.shape, Shape(sizes));
    Require(y.has_value(), "{} does not broadcast against {}", x, Shape(sizes));
    io.SetOutput(0, x.dtype, *y);
    return RepeatRecipe(x.dtype, x.shape, *y);
  }
  static void Gradient(Backward& g) {
    g.Emit("ExpandGradient", {g.GradOut(0), g.In(0)}, {g.GradIn(0)});
  }
};

struct ExpandGradient : Composed {
  static constexpr std::string_view kName = "ExpandGradient";
  static constexpr std::string_view kDoc = "Sums dY to X's shape.";

  static void Describe(Schema& op) {
    op.Input("dY", kNumbers, "The gradient of the result.");
    op.Input("X", kNumbers, "The forward input.").ShapeOnly();
    op.Output("dX", "Shaped like X.");
  }
  static Recipe Infer(Specs& io) {
    const auto [dy, x] = io.inputs<2>();
    Require(BroadcastShape(x.shape, dy.shape) == dy.shape, "{} does not broadcast to {}", x, dy);
    io.SetOutput(0, dy.dtype, x.shape);
    return ReduceRecipe({Reducer::kSum, dy.dtype, dy.shape, x.shape});
  }
};

struct TileArgs : Composed {
  int64_t tiles = 1;
  int64_t axis = 0;

  void DescribeArgs(Schema& op) {
    op.OptionalInput("tiles", kIndices, "One element, in place of the argument.");
    op.OptionalInput("axis", kIndices, "One element, in place of the argument.");
    op.Arg("tiles", tiles, "The number of copies.");
    op.Arg("axis", axis, "The axis that they follow each other along.");
  }

  // The copies, and the axis.
  std::pair<int64_t, int> Resolve(Specs& io) const {
    const auto value = [&](int input, int64_t argument) {
      if (!io.input(input).present) return argument;
      RequireScalar(io.input(input));
      return io.ReadIntegers(input)[0];
    };
    const int64_t copies = value(1, tiles);
    Require(copies >= 1, "tiles is {}, but must be at least 1", copies);
    return {copies, io.input(0).Axis(value(2, axis))};
  }
};

struct Tile : TileArgs {
  static constexpr std::string_view kName = "Tile";
  static constexpr std::string_view kDoc = "Repeats X along an axis.";

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "One or more axes.");
    op.Output("Y", "`tiles` times as long along the axis.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const auto [copies, along] = Resolve(io);
    const auto [rows, columns] = x.shape.AsMatrix(along);
    io.SetOutput(0, x.dtype, x.shape.With(along, Shape{x.shape[along], copies}.elements()));
    return RepeatRecipe(x.dtype, {rows, 1, columns}, {rows, copies, columns});
  }
  static void Gradient(Backward& g) {
    std::vector<GradientBlob> inputs = {g.GradOut(0)};
    for (int i = 1; i < g.input_count(); ++i) inputs.push_back(g.In(i));
    g.Emit("TileGradient", inputs, {g.GradIn(0)});
  }
};

struct TileGradient : TileArgs {
  static constexpr std::string_view kName = "TileGradient";
  static constexpr std::string_view kDoc = "Sums the copies.";

  void Describe(Schema& op) {
    op.Input("dY", kNumbers, "The gradient of the result.");
    op.Output("dX", "Shaped like the forward input.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const InputSpec dy = io.input(0);
    const auto [copies, along] = Resolve(io);
    Require(dy.shape[along] % copies == 0, "{} does not have {} copies along axis {}", dy, copies,
            along);
    const Shape x = dy.shape.With(along, dy.shape[along] / copies);
    io.SetOutput(0, dy.dtype, x);
    const auto [rows, columns] = x.AsMatrix(along);
    return ReduceRecipe({Reducer::kSum, dy.dtype, {rows, copies, columns}, {rows, 1, columns}});
  }
};

}  // namespace doppio::ops
