// Internal: named tensors in a database or a safetensors file.
#pragma once

#include "doppio/runtime/tensor/safetensors.h"
#include "doppio/workspace/blob_records.h"
#include "doppio/workspace/checkpoint.h"

namespace doppio::internal {

// The format is told by the content. It may give more than is wanted.
StoredBlobs ReadBlobs(const std::string& path, const Wanted& wanted);

// "'timer' in model.minidb is a Timer, which cannot be loaded"
std::string UnsupportedMessage(const std::string& path, const std::string& name,
                               const std::string& type);

// Joins the parts of each sparse tensor. `path` is for errors.
Checkpoint ToCheckpoint(StoredBlobs blobs, const std::string& path);

// The tensors may be on any device. If either fails, what was at the path is left whole.
void WriteBlobsToDb(const std::string& path, DbType type,
                    std::map<std::string, const Tensor*> tensors, int64_t chunk = kChunkElements);
void WriteBlobsToSafetensors(const std::string& path, std::map<std::string, const Tensor*> tensors,
                             Metadata metadata = {});

}  // namespace doppio::internal
