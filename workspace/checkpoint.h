// Named tensors in a safetensors file, dense or in compressed-tensors' sparse-bitmask format.
#pragma once

#include <map>
#include <string>

#include "doppio/workspace/bitmask_tensor.h"

namespace doppio {

struct Checkpoint {
  std::map<std::string, Tensor> dense;
  // By the name of the weight, such as "layer.weight", however the file spells its keys.
  std::map<std::string, BitmaskTensor> sparse;
};

// How the keys of a sparse "layer.weight" start.
enum class SparseKeys : uint8_t {
  kLayer,   // "layer.compressed", as compressed-tensors has it from 0.9 on.
  kWeight,  // "layer.weight.compressed", as it had before.
};

// Also reads Caffe2's databases. Throws Error, which names the file and the tensor.
Checkpoint ReadCheckpoint(const std::string& path);

// If it fails, a file that was there is left whole.
void WriteCheckpoint(const std::string& path, const Checkpoint& checkpoint,
                     SparseKeys keys = SparseKeys::kLayer);

}  // namespace doppio
