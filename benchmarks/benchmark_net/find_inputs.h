// The inputs of a Caffe2 net, which lists its data and its weights alike.
#pragma once

#include "doppio/benchmarks/benchmark_net/inputs.h"
#include "doppio/workspace/workspace.h"

namespace doppio::benchmark_net {

// Fills in --input where another flag needs it, and throws if the inputs are not plain. For a
// predict net alone that takes one image, it also fills in --input_dims, and then returns true.
bool FindInputs(Settings& settings, const NetDef& net, const NetDef& init);

// For an --input with no shape or file: the values that the init net or the weights gave it.
std::vector<Input> InputsAsLoaded(const Settings& settings, const Workspace& workspace);

}  // namespace doppio::benchmark_net
