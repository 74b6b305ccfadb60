// The base of every fill, which learns the shape of the output.
#pragma once

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

class Fill {
 public:
  // Declares the first input and the output.
  void Describe(Schema& op) {
    op.OptionalInput("like", kAnyType, "Gives the shape, in place of the `shape` argument.")
        .ShapeOnly();
    op.Output("Y", "The filled tensor.");
    op.Arg("shape", shape_, "The shape; a scalar if absent.").AtLeast(0);
    op.Arg("extra_shape", extra_shape_, "Axes to append to those that the input gives.").AtLeast(0);
    op.Arg("input_as_shape", input_as_shape_,
           "The input's values, not its shape, are the dimensions.");
  }

  // A fill's output depends on no value that has a gradient.
  static void Gradient(Backward&) {}

  Shape OutputShape(Specs& io) const {
    const InputSpec like = io.input(0);
    if (!like.present) {
      Require(extra_shape_.empty() && !input_as_shape_,
              "extra_shape and input_as_shape need an input");
      return Shape(shape_);
    }
    Require(shape_.empty(), "the shape is given twice, as an argument and by {}", like);
    if (!input_as_shape_) return like.shape.Append(Shape(extra_shape_));
    Require(like.shape.rank() == 1, "with input_as_shape, {} must have one axis", like);
    return Shape(io.ReadIntegers(0)).Append(Shape(extra_shape_));
  }

 private:
  Integers shape_;
  Integers extra_shape_;
  bool input_as_shape_ = false;
};

}  // namespace doppio::ops
