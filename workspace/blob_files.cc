#include <charconv>
#include <deque>
#include <filesystem>

#include "doppio/base/text.h"
#include "doppio/operators/optimizer/mutex.h"
#include "doppio/runtime/tensor/quantized_tensor.h"
#include "doppio/workspace/blob_files.h"
#include "doppio/workspace/db/formats.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

// In a safetensors file, this key and an object's name give its type. What its Save returns, if
// anything, is a uint8 tensor of that name.
constexpr std::string_view kObjectKey = "doppio.object.";
// The first releases had this key for a mutex.
constexpr std::string_view kMutexKey = "doppio.mutex.";
// This key and the name of a tensor of integers give its scale and zero point, as "0.25 128".
constexpr std::string_view kQuantizationKey = "doppio.quantization.";

void RestoreQuantization(const std::string& name, const std::string& text, StoredBlobs& blobs) {
  const auto stored = blobs.tensors.find(name);
  if (stored == blobs.tensors.end()) return;  // Another program has kept only the metadata.
  const auto parse = [&](std::string_view part, auto& number) {
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), number);
    Require(error == std::errc() && end == part.data() + part.size(),
            "'{}' is not a scale and a zero point", Printable(text));
  };
  const size_t space = std::min(text.find(' '), text.size());
  float scale = 0;
  int32_t zero_point = 0;
  parse(text.substr(0, space), scale);
  parse(text.substr(std::min(space + 1, text.size())), zero_point);
  const Tensor integers = std::move(stored->second);
  AssignOn({}, Borrowed(QuantizedSpec(integers.spec(), scale, zero_point), integers.data()),
           stored->second);
}

void RestoreObject(const std::string& name, const std::string& type_name, StoredBlobs& blobs) {
  const auto stored = blobs.tensors.extract(name);
  const std::span bytes = stored ? stored.mapped().values<uint8_t>() : std::span<uint8_t>();
  if (const ObjectType* type = GlobalRegistry().FindObjectType(type_name)) {
    blobs.tensors[name] = LoadObject(type, std::string(bytes.begin(), bytes.end()));
  } else {
    blobs.unsupported[name] = type_name;
  }
}

// Points `tensors` at copies of those that are on a GPU, and returns the copies.
std::deque<Tensor> CopyToHost(std::map<std::string, const Tensor*>& tensors) {
  std::deque<Tensor> copies;
  for (auto& [name, tensor] : tensors) {
    if (tensor->device().is_cuda()) tensor = &copies.emplace_back(tensor->To({}));
  }
  return copies;
}

}  // namespace

StoredBlobs ReadBlobs(const std::string& path, const Wanted& wanted) {
  std::error_code error;
  Require(std::filesystem::file_size(path, error) != 0, "cannot read {}: the file is empty", path);
  if (LooksLikeMinidb(path) || DbTypeAt(path).value_or(DbType::kMinidb) != DbType::kMinidb)
    return WithDbPath(path, [&] { return ReadBlobRecords(*OpenDatabase(path), wanted); });
  Safetensors file = ReadSafetensors(path);
  StoredBlobs blobs = {.tensors = std::move(file.tensors), .metadata = std::move(file.metadata)};
  for (const auto& [key, value] : blobs.metadata) {
    if (key.starts_with(kMutexKey))
      blobs.tensors[key.substr(kMutexKey.size())] = Tensor::OfObject(ops::Mutex());
    const bool is_object = key.starts_with(kObjectKey);
    if (!is_object && !key.starts_with(kQuantizationKey)) continue;
    const std::string name = key.substr((is_object ? kObjectKey : kQuantizationKey).size());
    try {
      if (wanted(name)) (is_object ? RestoreObject : RestoreQuantization)(name, value, blobs);
    } catch (const Error& error) {
      Fail("cannot read {}: '{}': {}", path, Printable(name), error.what());
    }
  }
  return blobs;
}

std::string UnsupportedMessage(const std::string& path, const std::string& name,
                               const std::string& type) {
  return fmt::format("'{}' in {} is a {}, which cannot be loaded", Printable(name), path,
                     Printable(type));
}

void WriteBlobsToDb(const std::string& path, DbType type,
                    std::map<std::string, const Tensor*> tensors, int64_t chunk) {
  const std::deque<Tensor> copies = CopyToHost(tensors);
  WriteBlobRecords(*OpenDbWriter(type, path, WriteMode::kReplace), tensors, chunk);
}

void WriteBlobsToSafetensors(const std::string& path, std::map<std::string, const Tensor*> tensors,
                             Metadata metadata) {
  std::deque<Tensor> converted = CopyToHost(tensors);
  metadata["format"] = "pt";  // Hugging Face's loaders ask for it.
  for (auto& [name, tensor] : tensors) {
    if (IsQuantized(tensor->dtype())) {
      const Quantization q = tensor->spec().quantization;
      metadata[std::string(kQuantizationKey) + name] = fmt::format("{} {}", q.scale, q.zero_point);
      tensor = &converted.emplace_back(BorrowedIntegers(*tensor));
    }
    if (tensor->dtype() != DType::kObject) continue;
    metadata[std::string(kObjectKey) + name] = tensor->spec().object_type->name;
    const std::string saved = SaveObject(*tensor);
    tensor = saved.empty() ? nullptr
                           : &converted.emplace_back(Tensor::Of<uint8_t>(
                                 {std::ssize(saved)}, {saved.begin(), saved.end()}));
  }
  std::erase_if(tensors, [](const auto& named) { return named.second == nullptr; });
  WriteSafetensors(path, tensors, metadata);
}

}  // namespace doppio::internal
