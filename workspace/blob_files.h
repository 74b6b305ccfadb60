// Internal: named tensors in a file of either format.
#pragma once

#include "doppio/runtime/tensor/safetensors.h"
#include "doppio/workspace/checkpoint.h"
#include "doppio/workspace/minidb.h"

namespace doppio::internal {

enum class FileFormat : uint8_t { kMinidb, kSafetensors };

// The format is told by the content. It may give more than is wanted.
StoredBlobs ReadBlobs(const std::string& path, const Wanted& wanted);

// "'reader' in model.minidb is a DBReader, which cannot be loaded"
std::string UnsupportedMessage(const std::string& path, const std::string& name,
                               const std::string& type);

// Joins the parts of each sparse tensor. `path` is for errors.
Checkpoint ToCheckpoint(StoredBlobs blobs, const std::string& path);

// The tensors may be on any device.
void WriteBlobs(const std::string& path, FileFormat format,
                std::map<std::string, const Tensor*> tensors, Metadata metadata = {},
                int64_t chunk = kMinidbChunk);

}  // namespace doppio::internal
