#include "doppio/operators/reduced_axes.h"

#include <bitset>

namespace doppio::ops {

void ReducedAxes::Describe(Schema& op) {
  op.Arg("axes", axes, "The axes to reduce, in any order; all if absent.");
  op.Arg("keepdims", keepdims, "Whether the reduced axes stay, with size 1.");
}

void ReducedAxes::DescribeWithInput(Schema& op) {
  op.OptionalInput("axes", kIndices, "In place of the argument.");
  Describe(op);
  op.Arg("noop_with_empty_axes", noop_with_empty_axes, "An empty list means no axes, not all.");
}

ReducedAxes ReducedAxes::WithInput(Specs& io) const {
  return {io.input(1).present ? io.ReadIntegers(1) : axes, keepdims, noop_with_empty_axes};
}

Shape ReducedAxes::Reduced(const InputSpec& x, bool keep) const {
  std::bitset<Shape::kMaxRank> reduced;
  for (const int64_t axis : axes) {
    Require(!reduced[x.Axis(axis)], "axes names axis {} twice", x.Axis(axis));
    reduced.set(x.Axis(axis));
  }
  Shape result;
  for (int i = 0; i < x.shape.rank(); ++i) {
    if (axes.empty() ? noop_with_empty_axes : !reduced[i]) {
      result = result.Append({x.shape[i]});
    } else if (keep) {
      result = result.Append({1});
    }
  }
  return result;
}

void RequireReduced(const InputSpec& input, const Reduction& reduction) {
  Require(input.dtype == reduction.dtype && input.shape.elements() == reduction.to.elements(),
          "{} does not match the reduction's result, {}{}", input, reduction.dtype, reduction.to);
}

}  // namespace doppio::ops
