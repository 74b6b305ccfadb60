// Internal: Caffe2's checkpoints. docs/checkpoints.md has the format.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

using NamedTensors = std::map<std::string, Tensor>;
using Wanted = std::function<bool(const std::string& name)>;

constexpr int64_t kMinidbChunk = 1'000'000;

bool IsMutex(const Tensor& tensor);
Tensor NewMutex();

// Tells it from a safetensors file by its first bytes.
bool LooksLikeMinidb(const std::string& path);

// Throws unless every wanted tensor is whole, and a file of ours has all its records.
NamedTensors ReadMinidb(const std::string& path, const Wanted& wanted);

// Cuts the tensors, which are on the CPU, into records of `chunk` elements.
void WriteMinidb(const std::string& path, const std::map<std::string, const Tensor*>& tensors,
                 int64_t chunk);

}  // namespace doppio::internal
