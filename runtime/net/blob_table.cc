#include "doppio/runtime/net/blob_table.h"

#include "doppio/base/text.h"

namespace doppio::internal {

void Blob::CountStrings() {
  if (tensor_.dtype() != DType::kString) return;
  size_t bytes = tensor_.spec().bytes();
  for (const std::string& text : tensor_.values<std::string>()) bytes += text.size();
  ballast_.Reserve(bytes);
}

Blob* BlobTable::Find(std::string_view name) {
  if (auto found = blobs_.find(name); found != blobs_.end()) return &found.value();
  return parent_ ? parent_->Find(name) : nullptr;
}

Blob& BlobTable::FindOrAdd(std::string_view name) {
  Blob* found = Find(name);
  return found != nullptr ? *found : Own(name);
}

Blob& BlobTable::Own(std::string_view name) {
  return blobs_.try_emplace(std::string(name), epoch_).first.value();
}

std::vector<std::string> BlobTable::Names() const {
  std::vector<std::string> names = parent_ ? parent_->Names() : std::vector<std::string>();
  for (const auto& [name, blob] : blobs_) names.push_back(name);
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::string BlobTable::MissingMessage(std::string_view name,
                                      std::vector<std::string_view> upcoming) const {
  const std::vector<std::string> names = Names();
  upcoming.insert(upcoming.begin(), names.begin(), names.end());
  return fmt::format("blob '{}' does not exist{}", name, Suggestion(name, upcoming));
}

}  // namespace doppio::internal
