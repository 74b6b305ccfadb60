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

inline void DescribeRate(Schema& op) {
  op.Input("lr", kFloat32, "The learning rate, one element.");
}

inline void DescribeIteration(Schema& op) {
  op.Input("iter", TypeList<int64_t>(), "The number of steps before this one.");
}

}  // namespace doppio::ops
