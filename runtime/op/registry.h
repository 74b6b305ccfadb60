// Internal: operators by name, and the types of object that they take or make.
#pragma once

#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "doppio/runtime/op/operator.h"

namespace doppio::internal {

// Thread-safe. Entries are never removed, so references to them stay valid.
class Registry {
 public:
  // Find also looks in `parent`.
  explicit Registry(std::span<const OpEntry> entries, const Registry* parent = nullptr);

  // Adds all, or throws if another operator or type has one of the names and adds none.
  void Add(std::span<const OpEntry> entries);

  bool Has(std::string_view name) const;

  // Throws for an unknown name, suggesting the nearest.
  const OpEntry& Find(std::string_view name) const;

  // Null for an unknown name.
  const ObjectType* FindObjectType(std::string_view name) const;

  // Sorted.
  std::vector<std::string_view> Names() const;

 private:
  const Registry* parent_;
  mutable std::mutex mutex_;
  std::map<std::string_view, OpEntry> entries_;
  std::map<std::string_view, const ObjectType*> object_types_;
};

// An operator's page of the reference, in Markdown that also reads well in a terminal.
std::string ReferencePage(const OpEntry& entry);

}  // namespace doppio::internal
