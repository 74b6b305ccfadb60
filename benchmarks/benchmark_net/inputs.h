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

// `tensor` with `rows` along its first axis, which repeats as often as needed.
Tensor WithRows(const Tensor& tensor, int64_t rows);

// What --input_dims, --input_type and --input_file say of one input.
struct InputFlags {
  std::string name;
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  std::vector<Tensor> tensors;
};

std::vector<InputFlags> ParseInputFlags(const Settings& settings,
                                        const std::vector<std::string>& names);

// For a Caffe2 net, which says nothing of its inputs.
std::vector<Input> LoadInputs(const Settings& settings, std::mt19937_64& random);

}  // namespace doppio::benchmark_net
