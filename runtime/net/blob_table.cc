#include "doppio/runtime/net/blob_table.h"

#include "doppio/base/text.h"

namespace doppio::internal {

Tensor Blob::Take() {
  Tensor value;
  Replace([&](Tensor& tensor) { value = std::move(tensor); });
  return value;
}

void Blob::ReserveForStrings() {
  if (tensor_.dtype() != DType::kString) return;
  size_t bytes = tensor_.spec().bytes();
  for (const std::string& text : tensor_.values<std::string>()) bytes += text.size();
  string_reservation_.Reserve(bytes);
}

bool Blob::Share(Blob& source) {
  constexpr size_t kLargestCopy = 4096;  // Copying this much is faster than sharing it.
  const Tensor& value = source.tensor_;
  // The application or an arena may rewrite or free borrowed memory, and expects results in it.
  const bool borrowed = tensor_.capacity() == 0 && tensor_.data() != nullptr;
  if (value.spec().bytes() <= kLargestCopy || value.capacity() == 0) return false;
  if (borrowed && tensor_.spec() == value.spec()) return false;
  if (tensor_.data() == value.data() && tensor_.spec() == value.spec()) return true;
  if (!source.may_move()) {
    source.may_move_ = true;
    ++source.table_epoch_;
  }
  Replace([&](Tensor& tensor) { tensor = Shared(value, std::move(tensor)); });
  return true;
}

Blob* BlobTable::Find(std::string_view name) {
  if (auto found = blobs_.find(name); found != blobs_.end()) return &found.value();
  return parent_ ? parent_->Find(name) : nullptr;
}

Blob& BlobTable::Get(std::string_view name) {
  if (Blob* found = Find(name)) return *found;
  throw Error(MissingMessage(name));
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
  std::ranges::sort(names);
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
