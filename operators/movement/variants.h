// Caffe2's special forms of copies, reshapes and shape queries.
#pragma once

#include "doppio/operators/movement/identities.h"
#include "doppio/operators/movement/shapes.h"
#include "doppio/operators/movement/transfer.h"

namespace doppio::ops {

struct EnsureCPUOutput
    : Named<"EnsureCPUOutput", Transfer<false>, "CopyGPUToCPU, but it lets no gradient through."> {
  static void Gradient(Backward&) {}
};

struct CopyOnDeviceLike
    : Named<"CopyOnDeviceLike", Identity, "Copies X. A blob moves to any device that reads it."> {
  static void Describe(Schema& op) {
    Identity::Describe(op);
    op.Input("like", kAnyType, "Not read.").ShapeOnly();
  }
};

struct AliasWithName : Named<"AliasWithName", Alias, "Alias, with a label that exporters read."> {
  std::string name;
  bool is_backward = false;

  void Describe(Schema& op) {
    Alias::Describe(op);
    op.Arg("name", name, "The label. It has no effect on a run.");
    op.Arg("is_backward", is_backward, "Whether it labels X and not Y. Likewise.");
  }
};

struct NegateGradient
    : Named<"NegateGradient", Identity, "Copies X, and negates the gradient that flows back."> {
  static void Gradient(Backward& g) { g.Emit("Negative", {g.GradOut(0)}, {g.GradIn(0)}); }
};

struct MergeDim : Named<"MergeDim", Reshaper, "Makes one axis of X's first two."> {
  static Recipe Infer(Specs& io) {
    const InputSpec x = io.input(0);
    Require(x.shape.rank() >= 2, "{} must have at least 2 axes", x);
    return As(io, x.shape.From(1).With(0, x.shape.Before(2).elements()));
  }
};

struct PrependDim : Named<"PrependDim", Reshaper, "Splits X's first axis in two."> {
  int64_t dim_size = 0;

  void Describe(Schema& op) {
    Reshaper::Describe(op);
    op.Arg("dim_size", dim_size, "The size of the new first axis. Required.");
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const int64_t length = x.shape[x.Axis(0)];
    Require(dim_size > 0 && length % dim_size == 0,
            "dim_size is {}, but must be positive and divide the first axis of {}", dim_size, x);
    return As(io, Shape{dim_size, length / dim_size}.Append(x.shape.From(1)));
  }
  static void Gradient(Backward& g) { g.Emit(MergeDim::kName, {g.GradOut(0)}, {g.GradIn(0)}); }
};

struct HasElements : Named<"HasElements", ShapeQuery, "Whether any input has an element."> {
  static void Describe(Schema& op) {
    op.Inputs("X", kAnyType, "Any shapes.").ShapeOnly();
    op.Output("Y", "A scalar of bool.");
  }
  static Literal Infer(Specs& io) {
    bool any = false;
    for (int i = 0; i < io.input_count(); ++i) any |= io.input(i).shape.elements() > 0;
    return Answer(io, Tensor::Of<bool>({}, {any}));
  }
};

}  // namespace doppio::ops
