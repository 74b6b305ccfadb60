#include "doppio/workspace/checkpoint.h"

#include "doppio/operators/bitmask/layout.h"
#include "doppio/workspace/blob_files.h"

namespace doppio {
namespace {

constexpr std::string_view kWeight = ".weight";
// The format takes every sparse tensor for a ".weight". The metadata gives any other its name back.
constexpr std::string_view kNameOf = "doppio.name_of.";

std::string Key(std::string_view prefix, std::string_view suffix) {
  return fmt::format("{}{}", prefix, suffix);
}

// compressed-tensors only writes usable offsets for a matrix, and never reads them.
void RecomputeOffsets(BitmaskTensor& tensor) {
  const std::span dims = tensor.shape.values<int64_t>();
  const ops::BitmaskLayout layout(tensor.values.dtype(), Shape(dims));
  Require(tensor.bitmask.shape() == layout.bitmask_shape(),
          "its bitmask is {}, but its shape is {}", tensor.bitmask.spec(), layout.shape);
  const uint8_t* row = tensor.bitmask.values<uint8_t>().data();
  tensor.row_offsets = Tensor(DType::kInt64, {layout.rows});
  int64_t count = 0;
  for (int64_t& offset : tensor.row_offsets.values<int64_t>()) {
    offset = count;
    count += ops::CountBits(row, layout.columns);
    row += layout.row_bytes();
  }
}

BitmaskTensor TakeParts(const std::string& prefix, std::map<std::string, Tensor>& tensors) {
  Require(tensors.at(prefix + ".compressed").shape().rank() == 1,
          "it is in the sparse-24-bitmask format, and only sparse-bitmask can be read");
  BitmaskTensor tensor;
  for (size_t i = 0; i < BitmaskTensor::kSuffixes.size(); ++i) {
    const std::string key = Key(prefix, BitmaskTensor::kSuffixes[i]);
    const auto node = tensors.extract(key);
    Require(!node.empty(), "there is no '{}'", key);
    *tensor.parts()[i] = std::move(node.mapped());
  }
  Require(tensor.shape.dtype() == DType::kInt64 && tensor.shape.shape().rank() == 1,
          "its shape is stored as {}, but must be a list of int64", tensor.shape.spec());
  if (tensor.shape.shape().elements() != 2) RecomputeOffsets(tensor);
  return tensor;
}

std::vector<std::string> SparsePrefixes(const std::map<std::string, Tensor>& tensors) {
  constexpr std::string_view kValues = BitmaskTensor::kSuffixes[0];
  std::vector<std::string> prefixes;
  for (const auto& [key, tensor] : tensors) {
    if (!key.ends_with(kValues)) continue;
    std::string prefix = key.substr(0, key.size() - kValues.size());
    if (tensors.contains(prefix + ".bitmask")) prefixes.push_back(std::move(prefix));
  }
  return prefixes;
}

}  // namespace

Checkpoint internal::ToCheckpoint(StoredBlobs blobs, const std::string& path) {
  Checkpoint checkpoint;
  for (const std::string& prefix : SparsePrefixes(blobs.tensors)) {
    std::string name = prefix.ends_with(kWeight) ? prefix : Key(prefix, kWeight);
    if (const auto own = blobs.metadata.find(Key(kNameOf, prefix)); own != blobs.metadata.end()) {
      name = own->second;
    }
    try {
      BitmaskTensor tensor = TakeParts(prefix, blobs.tensors);
      Require(!blobs.tensors.contains(name) && !checkpoint.sparse.contains(name),
              "it is there twice");
      checkpoint.sparse[name] = std::move(tensor);
    } catch (const Error& error) {
      Fail("cannot read {}: sparse tensor '{}': {}", path, name, error.what());
    }
  }
  checkpoint.dense = std::move(blobs.tensors);
  return checkpoint;
}

Checkpoint ReadCheckpoint(const std::string& path) {
  internal::StoredBlobs blobs = internal::ReadBlobs(path, [](const std::string&) { return true; });
  if (!blobs.unsupported.empty()) {
    const auto& [name, type] = *blobs.unsupported.begin();
    Fail("{}; LoadWeights and the operator Load can leave it out",
         internal::UnsupportedMessage(path, name, type));
  }
  return internal::ToCheckpoint(std::move(blobs), path);
}

void WriteCheckpoint(const std::string& path, const Checkpoint& checkpoint, SparseKeys keys) {
  std::map<std::string, const Tensor*> tensors;
  internal::Metadata metadata;
  for (const auto& [name, tensor] : checkpoint.dense) tensors[name] = &tensor;
  for (const auto& [name, tensor] : checkpoint.sparse) {
    Require(!checkpoint.dense.contains(name), "'{}' is both a dense and a sparse tensor", name);
    std::string_view prefix = name;
    if (keys == SparseKeys::kLayer && prefix.ends_with(kWeight))
      prefix.remove_suffix(kWeight.size());
    if (!name.ends_with(kWeight) || prefix.ends_with(kWeight) != (keys == SparseKeys::kWeight)) {
      metadata[Key(kNameOf, prefix)] = name;
    }
    for (size_t i = 0; i < BitmaskTensor::kSuffixes.size(); ++i) {
      const std::string key = Key(prefix, BitmaskTensor::kSuffixes[i]);
      Require(tensors.emplace(key, tensor.parts()[i]).second, "two tensors would have the key '{}'",
              key);
    }
  }
  internal::WriteBlobsToSafetensors(path, tensors, metadata);
}

}  // namespace doppio
