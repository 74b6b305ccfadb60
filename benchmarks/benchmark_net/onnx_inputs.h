// The inputs of an ONNX model: those that the flags give, and valid ones for the rest.
#pragma once

#include "doppio/benchmarks/benchmark_net/dimensions.h"
#include "doppio/benchmarks/benchmark_net/inputs.h"

namespace doppio::benchmark_net {

struct OnnxInputs {
  std::vector<Input> inputs;
  std::vector<Profile::Dimension> free_dimensions;
};

// `net` is the model's, and `weights` holds its weights.
OnnxInputs MakeOnnxInputs(const Settings& settings, const OnnxModel& model, const NetDef& net,
                          const Workspace& weights, std::mt19937_64& random);

}  // namespace doppio::benchmark_net
