// Internal: safetensors files, which are a JSON header and the tensors' bytes.
#pragma once

#include <map>
#include <string>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  std::map<std::string, Tensor> tensors;
  Metadata metadata;
};

// Reads straight into the tensors. Errors name the file. Its checksum, if it has ours, must match.
Safetensors ReadSafetensors(const std::string& path);

// Replaces the file only once the new one is whole.
void WriteSafetensors(const std::string& path, const std::map<std::string, const Tensor*>& tensors,
                      const Metadata& metadata);

}  // namespace doppio::internal
