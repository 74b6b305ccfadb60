// The operators that nets can name: the built-in ones and an application's own. Thread-safe.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "doppio/runtime/op/operator.h"

namespace doppio {

namespace internal {
void RegisterEntry(const OpEntry& entry);
}

// Makes `Op` available to every workspace; runtime/op/operator.h says what it must provide.
// Throws Error if its name is taken.
template <class Op>
void RegisterOperator() {
  internal::RegisterEntry(internal::Entry<Op>());
}

bool IsOperator(std::string_view name);

// Sorted.
std::vector<std::string> ListOperators();

// The operator's page of the reference, in Markdown. Throws Error for an unknown name.
std::string DescribeOperator(std::string_view name);

}  // namespace doppio
