// Internal: operators by name.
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

  // Throws if the name is taken.
  void Add(const OpEntry& entry);

  // All or none. One that is there already is no error.
  void AddAll(std::span<const OpEntry> entries);

  bool Has(std::string_view name) const;

  // Throws for an unknown name, suggesting the nearest.
  const OpEntry& Find(std::string_view name) const;

  // Sorted.
  std::vector<std::string_view> Names() const;

 private:
  const Registry* parent_;
  mutable std::mutex mutex_;
  std::map<std::string_view, OpEntry> entries_;
};

}  // namespace doppio::internal
