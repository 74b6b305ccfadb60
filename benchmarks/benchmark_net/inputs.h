// The tensors that --input names, and random ones.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "doppio/benchmarks/benchmark_net/flags.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::benchmark_net {

struct Input {
  std::string name;
  // If there are several, the runs use them in rotation.
  std::vector<Tensor> tensors;
};

// Floats are in [-1, 1), bytes take any value, and wider integers are 1 to 9.
Tensor RandomTensor(const TensorSpec& spec, std::mt19937_64& random);

std::vector<Input> LoadInputs(const Settings& settings, std::mt19937_64& random);

}  // namespace doppio::benchmark_net
