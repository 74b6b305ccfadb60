// Operators that change only the shape, or report it.
#pragma once

#include <set>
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
    io.SetOutput(0, x.dtype, shape);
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

  void Describe(Schema& op) {
    Reshaper::Describe(op);
    op.OptionalInput("shape", kIndices, "In place of the argument.");
    op.OptionalOutput("old_shape", "X's, as int64 or in the type of `shape`.");
    op.Arg("shape", shape, "The new sizes.");
  }

  static Shape Resolved(Integers sizes, const InputSpec& x) {
    Require(std::ranges::count(sizes, -1) <= 1, "the shape has several sizes of -1");
    for (int i = 0; i < std::ssize(sizes); ++i) {
      if (sizes[i] == 0 && x.shape.elements() > 0) sizes[i] = x.shape[x.Axis(i)];
    }
    if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
      *open = 1;
      const int64_t rest = Shape(sizes).elements();
      *open = rest == 0 ? 0 : x.shape.elements() / rest;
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

struct ExpandDims : Named<"ExpandDims", Reshaper, "Inserts axes of size 1."> {
  Integers dims;

  void Describe(Schema& op) {
    Reshaper::Describe(op);
    op.Arg("dims", dims, "Their positions in the result.").Between(0, Shape::kMaxRank - 1);
  }
  Recipe Infer(Specs& io) const {
    Require(!dims.empty(), "needs the argument dims");
    Shape shape = io.input(0).shape;
    for (const int axis : std::set<int>(dims.begin(), dims.end())) {
      Require(axis <= shape.rank(), "{} has too few axes for a new one at {}", io.input(0), axis);
      shape = shape.Before(axis).Append({1}).Append(shape.From(axis));
    }
    return As(io, shape);
  }
  static void Gradient(Backward& g) { g.Emit("Squeeze", {g.GradOut(0)}, {g.GradIn(0)}); }
};

struct Squeeze : Named<"Squeeze", Reshaper, "Removes axes of size 1."> {
  Integers dims;

  void Describe(Schema& op) {
    Reshaper::Describe(op);
    op.Arg("dims", dims, "Their positions.").Between(0, Shape::kMaxRank - 1);
  }
  Recipe Infer(Specs& io) const {
    Require(!dims.empty(), "needs the argument dims");
    const InputSpec x = io.input(0);
    Shape shape = x.shape;
    for (const int axis : std::set<int, std::greater<>>(dims.begin(), dims.end())) {
      Require(x.shape[x.Axis(axis)] == 1, "axis {} of {} is not of size 1", axis, x);
      shape = shape.Before(axis).Append(shape.From(axis + 1));
    }
    return As(io, shape);
  }
  static void Gradient(Backward& g) { g.Emit(ExpandDims::kName, {g.GradOut(0)}, {g.GradIn(0)}); }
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

  void Describe(Schema& op) {
    ShapeQuery::Describe(op, "A vector of int64.");
    op.Arg("axes", axes, "Those to report; all if absent.");
  }
  Literal Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    Integers sizes = axes.empty() ? Integers(x.shape.begin(), x.shape.end()) : Integers();
    for (const int64_t axis : axes) sizes.push_back(x.shape[x.Axis(axis)]);
    return Answer(io, *ListOf(sizes, DType::kInt64));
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
