#include <deque>
#include <filesystem>

#include "doppio/base/text.h"
#include "doppio/workspace/blob_files.h"
#include "doppio/workspace/minidb_records.h"

namespace doppio::internal {
namespace {

// A safetensors file has no strings, so its metadata names the mutexes.
constexpr std::string_view kMutexKey = "doppio.mutex.";

}  // namespace

StoredBlobs ReadBlobs(const std::string& path, const Wanted& wanted) {
  std::error_code error;
  Require(std::filesystem::file_size(path, error) != 0, "cannot read {}: the file is empty", path);
  if (LooksLikeMinidb(path)) return ReadMinidb(path, wanted);
  Safetensors file = ReadSafetensors(path);
  for (const auto& [key, value] : file.metadata) {
    if (key.starts_with(kMutexKey)) file.tensors[key.substr(kMutexKey.size())] = NewMutex();
  }
  return {.tensors = std::move(file.tensors), .metadata = std::move(file.metadata)};
}

std::string UnsupportedMessage(const std::string& path, const std::string& name,
                               const std::string& type) {
  return fmt::format("'{}' in {} is a {}, which cannot be loaded", Printable(name), path,
                     Printable(type));
}

void WriteBlobs(const std::string& path, FileFormat format,
                std::map<std::string, const Tensor*> tensors, Metadata metadata, int64_t chunk) {
  std::deque<Tensor> downloaded;
  for (auto& [name, tensor] : tensors) {
    if (tensor->device().is_cuda()) tensor = &downloaded.emplace_back(tensor->To({}));
  }
  if (format == FileFormat::kMinidb) return WriteMinidb(path, tensors, chunk);

  metadata["format"] = "pt";  // Hugging Face's loaders ask for it.
  for (const auto& [name, tensor] : tensors) {
    if (IsMutex(*tensor)) metadata[std::string(kMutexKey) + name] = "";
  }
  std::erase_if(tensors, [](const auto& named) { return IsMutex(*named.second); });
  WriteSafetensors(path, tensors, metadata);
}

}  // namespace doppio::internal
