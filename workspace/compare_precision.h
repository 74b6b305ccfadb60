// Internal: finds the layers of a net that are better left in float32.
#pragma once

#include "doppio/workspace/compiled_net_pool.h"

namespace doppio::internal {

// A net, and all that it takes to compile and run it.
struct NetCall {
  const NetDef& net;
  const Names& outputs;
  // None of them may have been freed or rounded, and none will be.
  const Environment& weights;
  CompiledNetPool::Inputs inputs;
  RunSettings settings;
};

// As Predictor::ComparePrecision.
Profile ComparePrecision(const NetCall& call, const PrecisionComparisonOptions& options);

}  // namespace doppio::internal
