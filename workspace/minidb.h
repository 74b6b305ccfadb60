// Internal: Caffe2's checkpoints. docs/checkpoints.md has the format.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

using NamedTensors = std::map<std::string, Tensor>;
using Wanted = std::function<bool(const std::string& name)>;

struct StoredBlobs {
  NamedTensors tensors;
  // The type of each blob that is neither a tensor nor an object of a registered type.
  std::map<std::string, std::string> unsupported;
  // Of a safetensors file.
  std::map<std::string, std::string> metadata;
};

constexpr int64_t kMinidbChunk = 1'000'000;

// Throws unless every wanted tensor is whole and undamaged, and a file of ours has all its records.
StoredBlobs ReadMinidb(const std::string& path, const Wanted& wanted);

// Cuts the tensors, which are on the CPU, into records of `chunk` elements.
void WriteMinidb(const std::string& path, const std::map<std::string, const Tensor*>& tensors,
                 int64_t chunk);

}  // namespace doppio::internal
