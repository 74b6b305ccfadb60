// Internal: Caffe2's checkpoints, which are databases of BlobProtos. Our records end with a
// checksum, in a field that Caffe2 does not know and so skips. docs/checkpoints.md has the format.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "doppio/runtime/tensor/tensor.h"
#include "doppio/workspace/db/database.h"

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

constexpr int64_t kChunkElements = 1'000'000;

// Throws unless every wanted tensor is whole and undamaged, and a database of ours has all its
// records.
StoredBlobs ReadBlobRecords(const Database& database, const Wanted& wanted);

// Cuts the tensors, which are on the CPU, into records of `chunk` elements.
void WriteBlobRecords(DbWriter& writer, const std::map<std::string, const Tensor*>& tensors,
                      int64_t chunk);

}  // namespace doppio::internal
