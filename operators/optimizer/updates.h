// What the dense and the sparse optimisers share.
#pragma once

#include "doppio/operators/optimizer/formulas.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

// Adds to `chain` what Adam's formula needs of the iteration.
inline Slot AddAdamCorrection(const Toolkit& tools, Chain& chain, const formula::Adam& adam,
                              Slot iteration) {
  const Slot correction = TemporaryFloats(chain, {});
  chain.Add(tools.ForEach(formula::AdamCorrection{adam.beta1, adam.beta2}, {1}), {iteration},
            {correction});
  return correction;
}

// Adds to `chain` the sum of the products of two tensors.
inline Slot AddProductSum(const Toolkit& tools, Chain& chain, const Shape& shape, Slot a, Slot b) {
  const Slot sum = TemporaryFloats(chain, {});
  chain.Add(tools.Sum(formula::Product(), {{shape.elements()}, {}}), {a, b}, {sum});
  return sum;
}

inline void DescribeAdadeltaState(Schema& op) {
  op.Input("param", kFloat32, "The parameter.");
  op.Input("moment", kFloat32, "The running mean of the gradient's square, shaped like it.");
  op.Input("moment_delta", kFloat32, "That of the step's.");
  op.Output("new_param", "The parameter.").InPlace({0});
  op.Output("new_moment", "The first mean.").InPlace({1});
  op.Output("new_moment_delta", "The second.").InPlace({2});
}

inline void DescribeWngradState(Schema& op, float& epsilon) {
  op.Input("param", kFloat32, "The parameter.");
  op.Input("b", kFloat32, "One element, which divides the rate.");
  op.Output("new_param", "The parameter.").InPlace({0});
  op.Output("new_b", "The divisor.").InPlace({1});
  op.Arg("epsilon", epsilon, "Added to b.");
}

inline void DescribeIndices(Schema& op) {
  op.Input("indices", kIndices, "The parameter's rows. One that repeats is updated again.");
}

inline void DescribeRate(Schema& op) {
  op.Input("lr", kFloat32, "The learning rate, one element.");
}

inline void DescribeSlice(Schema& op) {
  DescribeIndices(op);
  op.Input("grad", kFloat32, "A row for each index.");
  DescribeRate(op);
}

inline void DescribeIteration(Schema& op) {
  op.Input("iter", TypeList<int64_t>(), "The number of steps before this one.");
}

}  // namespace doppio::ops
