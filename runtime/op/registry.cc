#include "doppio/runtime/op/registry.h"

#include "doppio/base/safepoint.h"
#include "doppio/base/text.h"

namespace doppio::internal {

Registry::Registry(std::span<const OpEntry> entries, const Registry* parent) : parent_(parent) {
  Add(entries);
}

void Registry::Add(std::span<const OpEntry> entries) {
  const LibraryCall call;
  std::vector<Signature> signatures(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    Schema schema(signatures[i], std::nullopt);
    entries[i].create()->Describe(schema);
  }
  const std::scoped_lock lock(mutex_);
  auto all = entries_;
  auto types = object_types_;
  for (size_t i = 0; i < entries.size(); ++i) {
    Require(all.emplace(entries[i].name, entries[i]).first->second.create == entries[i].create,
            "an operator '{}' is already registered", entries[i].name);
    for (const auto* ports : {&signatures[i].inputs, &signatures[i].outputs}) {
      for (const PortInfo& port : *ports) {
        if (const ObjectType* type = port.object_type) {
          Require(types.emplace(type->name, type).first->second == type,
                  "another type of object is already registered as '{}'", type->name);
        }
      }
    }
  }
  entries_.merge(all);
  object_types_.merge(types);
}

const ObjectType* Registry::FindObjectType(std::string_view name) const {
  const LibraryCall call;
  const std::scoped_lock lock(mutex_);
  const auto found = object_types_.find(name);
  return found != object_types_.end() ? found->second : nullptr;
}

bool Registry::Has(std::string_view name) const {
  const LibraryCall call;
  if (parent_ != nullptr && parent_->Has(name)) return true;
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
