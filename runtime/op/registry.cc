#include "doppio/runtime/op/registry.h"

#include "doppio/base/safepoint.h"
#include "doppio/base/text.h"

namespace doppio::internal {

Registry::Registry(std::span<const OpEntry> entries, const Registry* parent) : parent_(parent) {
  for (const OpEntry& entry : entries) Add(entry);
}

void Registry::Add(const OpEntry& entry) {
  const LibraryCall call;
  const std::scoped_lock lock(mutex_);
  Require(entries_.emplace(entry.name, entry).second, "an operator '{}' is already registered",
          entry.name);
}

void Registry::AddAll(std::span<const OpEntry> entries) {
  const LibraryCall call;
  const std::scoped_lock lock(mutex_);
  std::map<std::string_view, OpEntry> all = entries_;
  for (const OpEntry& entry : entries) {
    Require(all.emplace(entry.name, entry).first->second.create == entry.create,
            "an operator '{}' is already registered", entry.name);
  }
  entries_.merge(all);
}

bool Registry::Has(std::string_view name) const {
  const LibraryCall call;
  const std::scoped_lock lock(mutex_);
  return entries_.contains(name);
}

const OpEntry& Registry::Find(std::string_view name) const {
  const LibraryCall call;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
  }
  if (parent_ != nullptr) return parent_->Find(name);
  Require(!name.empty(), "the operator has no type");
  Fail("unknown operator '{}'{}", name, Suggestion(name, Names()));
}

std::vector<std::string_view> Registry::Names() const {
  const LibraryCall call;
  const std::scoped_lock lock(mutex_);
  std::vector<std::string_view> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

}  // namespace doppio::internal
