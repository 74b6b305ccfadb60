// The `axes` and `keepdims` arguments of reductions.
#pragma once

#include "doppio/kernels/reduce/reduction.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct ReducedAxes {
  Integers axes;
  bool keepdims = true;
  bool noop_with_empty_axes = false;

  void Describe(Schema& op);
  // For an operator whose second input may give the axes, and the axes that it then has.
  void DescribeWithInput(Schema& op);
  ReducedAxes WithInput(Specs& io) const;

  // The result's shape, and the same with the reduced axes kept.
  Shape Result(const InputSpec& x) const { return Reduced(x, keepdims); }
  Shape Kept(const InputSpec& x) const { return Reduced(x, /*keep=*/true); }

 private:
  Shape Reduced(const InputSpec& x, bool keep) const;
};

// As in Caffe2, it does not matter whether the reduced axes were kept.
void RequireReduced(const InputSpec& input, const Reduction& reduction);

}  // namespace doppio::ops
