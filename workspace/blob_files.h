// Internal: named tensors in a file of either format.
#pragma once

#include "doppio/runtime/tensor/safetensors.h"
#include "doppio/workspace/minidb.h"

namespace doppio::internal {

enum class FileFormat : uint8_t { kMinidb, kSafetensors };

// The format is told by the content. It may give more than is wanted.
Safetensors ReadBlobs(const std::string& path, const Wanted& wanted);

// The tensors may be on any device.
void WriteBlobs(const std::string& path, FileFormat format,
                std::map<std::string, const Tensor*> tensors, Metadata metadata = {},
                int64_t chunk = kMinidbChunk);

}  // namespace doppio::internal
