// Internal: hash tables for the names of a whole net. A pass meets names in the order in which they
// were added, and that is how these lie in memory, so a large net misses the cache less often than
// with std::unordered_map. Entries never move. Erasing one takes linear time, so don't.
#pragma once

#include <tsl/ordered_map.h>
#include <tsl/ordered_set.h>

#include <string>
#include <string_view>

namespace doppio::internal {

struct NameHash : std::hash<std::string_view> {};

// `Name` may be a string_view, if the strings outlive the table.
template <class Value, class Name = std::string>
using NameMap = tsl::ordered_map<Name, Value, NameHash, std::equal_to<>>;

template <class Name = std::string>
using NameSet = tsl::ordered_set<Name, NameHash, std::equal_to<>>;

}  // namespace doppio::internal
