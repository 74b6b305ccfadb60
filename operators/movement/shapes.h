// Operators that change only the shape, or report it.
#pragma once

#include <bitset>
#include <utility>

#include "doppio/kernels/copy/bytes.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct Reshaper : Composed {
  static void Describe(Schema& op) {
    op.Input("X", kAnyType, "Any shape.");
    op.Output("Y", "X's elements, in the same order.").Reshapes();
  }
  static void Gradient(Backward& g) {
    g.Emit("ResizeLike", {g.GradOut(0), g.In(0)}, {g.GradIn(0)});
  }

  static Recipe As(Specs& io, const Shape& shape) {
    const InputSpec x = io.input(0);
    Require(shape.elements() == x.shape.elements(), "{} cannot be reshaped to {}", x, shape);
    io.SetOutput(0, x.dtype, shape, x.quantization);
    return CopyRecipe(x);
  }
};

inline Literal ListOf(const Integers& values, DType dtype) {
  return std::make_shared<const Tensor>(kIndices.Visit(dtype, [&]<class T>(T) {
    const auto fits = [](int64_t value) { return std::in_range<T>(value); };
    Require(std::ranges::all_of(values, fits), "a size is too large for {}", dtype);
    return Tensor::Of<T>({std::ssize(values)}, {values.begin(), values.end()});
  }));
}

struct Reshape : Reshaper {
  static constexpr std::string_view kName = "Reshape";
  static constexpr std::string_view kDoc =
      "Gives X another shape. A size of 0 is X's at that position, unless X is empty; one of -1 is "
      "inferred.";
  std::optional<Integers> shape;
  std::optional<int64_t> allowzero;

  void Describe(Schema& op) {
    Reshaper::Describe(op);
    op.OptionalInput("shape", kIndices, "In place of the argument.");
    op.OptionalOutput("old_shape", "X's, as int64 or in the type of `shape`.");
    op.Arg("shape", shape, "The new sizes.");
    op.Arg("allowzero", allowzero, "Whether a size of 0 means 0; if absent, only for an empty X.");
  }

  Shape Resolved(Integers sizes, const InputSpec& x) const {
    Require(std::ranges::count(sizes, -1) <= 1, "the shape has several sizes of -1");
    const bool copies = allowzero ? *allowzero == 0 : x.shape.elements() > 0;
    const int64_t inferred = std::ranges::find(sizes, -1) - sizes.begin();
    if (inferred < std::ssize(sizes)) {
      // A copied size is left out on both sides of the division, since it may be 0.
      int64_t total = 1;
      for (int i = 0; i < x.shape.rank(); ++i)
        total *= copies && i < std::ssize(sizes) && sizes[i] == 0 ? 1 : x.shape[i];
      int64_t rest = 1;
      sizes[inferred] = 1;
      for (const int64_t size : Shape(sizes)) rest *= copies && size == 0 ? 1 : size;
      sizes[inferred] = rest == 0 ? 0 : total / rest;
    }
    for (int i = 0; copies && i < std::ssize(sizes); ++i) {
      if (sizes[i] == 0 && i != inferred) sizes[i] = x.shape[x.Axis(i)];
    }
    return Shape(sizes);
  }

  Recipe Infer(Specs& io) const {
    const auto [x, given] = io.inputs<2>();
    Require(given.present || shape, "needs the new shape, as an input or as an argument");
    Recipe copy = As(io, Resolved(given.present ? io.ReadIntegers(1) : *shape, x));
    if (io.output_count() == 1) return copy;
    const Literal old =
        ListOf({x.shape.begin(), x.shape.end()}, given.present ? given.dtype : DType::kInt64);
    io.SetOutput(1, *old);
    return {0, [=](const Toolkit& tools) {
              Chain chain;
              chain.Add(copy.build(tools), {In(0)}, {Out(0)});
              chain.Add(PrepareConstant(old), {}, {Out(1)});
              Kernel kernel = chain.Finish("copy");
              kernel.gpu.host_outputs = {1};  // It decides a shape, so the host needs it.
              return kernel;
            }};
  }
  static void Gradient(Backward& g) {
    if (g.output_count() == 1) return Reshaper::Gradient(g);
    g.Emit(kName, {g.GradOut(0), g.Out(1)}, {g.GradIn(0)});
  }
};

struct ResizeLike : Named<"ResizeLike", Reshaper, "Gives X the shape of another tensor."> {
  static void Describe(Schema& op) {
    Reshaper::Describe(op);
    op.Input("like", kAnyType, "With as many elements.").ShapeOnly();
  }
  static Recipe Infer(Specs& io) { return As(io, io.input(1).shape); }
};

struct Flatten : Named<"Flatten", Reshaper, "Makes X a matrix."> {
  int64_t axis = 1;

  void Describe(Schema& op) {
    Reshaper::Describe(op);
    op.Arg("axis", axis, "The axes before this one form the rows. It may be X's rank.");
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const int cut = axis == x.shape.rank() ? x.shape.rank() : x.Axis(axis);
    return As(io, {x.shape.Before(cut).elements(), x.shape.From(cut).elements()});
  }
};

struct FlattenToVec : Named<"FlattenToVec", Reshaper, "Makes X a vector."> {
  static Recipe Infer(Specs& io) { return As(io, {io.input(0).shape.elements()}); }
};

// The base of the operators that insert or remove axes of size 1.
struct UnitAxes : Reshaper {
  using Positions = std::bitset<Shape::kMaxRank>;
  Integers dims;

  void Describe(Schema& op, std::string_view doc) {
    Reshaper::Describe(op);
    op.OptionalInput("dims", kIndices, "In place of the argument.");
    op.Arg("dims", dims, doc).Between(-Shape::kMaxRank, Shape::kMaxRank - 1);
  }
  Integers ReadDims(Specs& io) const {
    if (io.input_count() > 1) return io.ReadIntegers(1);
    Require(!dims.empty(), "needs the argument dims");
    return dims;
  }
  void UndoWith(std::string_view inverse, Backward& g) const {
    if (g.input_count() > 1 || dims.empty()) return Reshaper::Gradient(g);
    g.Emit(inverse, {g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct ExpandDims : Named<"ExpandDims", UnitAxes, "Inserts axes of size 1."> {
  void Describe(Schema& op) {
    UnitAxes::Describe(op, "Their positions in the result. A negative one counts from its end.");
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    Integers axes = ReadDims(io);
    std::sort(axes.begin(), axes.end());  // As in Caffe2, a repeated one counts once.
    axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
    const int64_t rank = x.shape.rank() + std::ssize(axes);
    Require(rank <= Shape::kMaxRank, "the result has {} dimensions, but the limit is {}", rank,
            Shape::kMaxRank);
    Positions inserted;
    for (const int64_t axis : axes) {
      Require(axis >= -rank && axis < rank, "{} has too few axes for a new one at {}", x, axis);
      inserted.set(axis < 0 ? axis + rank : axis);
    }
    Require(inserted.count() == axes.size(), "dims names an axis from both ends");
    std::array<int64_t, Shape::kMaxRank> sizes;
    for (int axis = 0, old = 0; axis < rank; ++axis)
      sizes[axis] = inserted[axis] ? 1 : x.shape[old++];
    return As(io, Shape(std::span(sizes).first(rank)));
  }
  void Gradient(Backward& g) const { UndoWith("Squeeze", g); }
};

struct Squeeze : Named<"Squeeze", UnitAxes, "Removes axes of size 1."> {
  bool all = false;

  void Describe(Schema& op) {
    UnitAxes::Describe(op, "Their positions. A negative one counts from the end.");
    op.Arg("all", all, "Removes every axis of size 1, in place of `dims`.");
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    Require(!all || (dims.empty() && io.input_count() == 1), "takes either dims or all=1");
    Positions named;
    for (const int64_t axis : all ? Integers() : ReadDims(io)) {
      Require(x.shape[x.Axis(axis)] == 1, "axis {} of {} is not of size 1", axis, x);
      named.set(x.Axis(axis));
    }
    std::array<int64_t, Shape::kMaxRank> sizes;
    size_t rank = 0;
    for (int axis = 0; axis < x.shape.rank(); ++axis) {
      if (all ? x.shape[axis] != 1 : !named[axis]) sizes[rank++] = x.shape[axis];
    }
    return As(io, Shape(std::span(sizes).first(rank)));
  }
  void Gradient(Backward& g) const { UndoWith(ExpandDims::kName, g); }
};

// These run on the CPU, because their results decide shapes.
struct ShapeQuery {
  static void Describe(Schema& op, std::string_view result) {
    op.Input("X", kAnyType, "Any shape.").ShapeOnly();
    op.Output("Y", result);
  }
  static Literal Answer(Specs& io, Tensor answer) {
    io.SetOutput(0, answer);
    return std::make_shared<const Tensor>(std::move(answer));
  }
  static Kernel Cpu(const Literal& answer, const CpuDevice&) { return PrepareConstant(answer); }
  static void Gradient(Backward&) {}
};

struct ShapeOf : Named<"Shape", ShapeQuery, "The sizes of X's axes."> {
  Integers axes;
  int64_t start = 0;
  std::optional<int64_t> end;

  void Describe(Schema& op) {
    ShapeQuery::Describe(op, "A vector of int64.");
    op.Arg("axes", axes, "Those to report; if absent, those from `start` to `end`.");
    op.Arg("start", start, "The first axis. A negative one counts from the end.");
    op.Arg("end", end, "The axis after the last. Both are clamped to the rank.");
  }
  Literal Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    Require(axes.empty() || (start == 0 && !end), "takes either axes, or start and end");
    const int64_t rank = x.shape.rank();
    const auto position = [&](int64_t axis) {
      return x.shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    Integers sizes;
    if (axes.empty())
      sizes.assign(position(start), std::max(position(start), position(end.value_or(rank))));
    for (const int64_t axis : axes) sizes.push_back(x.shape[x.Axis(axis)]);
    return Answer(io, Tensor::Of({std::ssize(sizes)}, sizes));
  }
};

struct Size : Named<"Size", ShapeQuery, "The number of X's elements."> {
  static void Describe(Schema& op) { ShapeQuery::Describe(op, "A scalar of int64."); }
  static Literal Infer(Specs& io) {
    return Answer(io, Tensor::Of<int64_t>({}, {io.input(0).shape.elements()}));
  }
};

struct IsEmpty : Named<"IsEmpty", ShapeQuery, "Whether X has no elements."> {
  static void Describe(Schema& op) { ShapeQuery::Describe(op, "A scalar of bool."); }
  static Literal Infer(Specs& io) {
    return Answer(io, Tensor::Of<bool>({}, {io.input(0).shape.elements() == 0}));
  }
};

}  // namespace doppio::ops
