// The operators that nets can name: the built-in ones and an application's own. Thread-safe.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/op/operator.h"

namespace doppio {

namespace internal {
void RegisterEntry(const OpEntry& entry);
bool IsThisVersion(const char* version);

template <class... Op>
const std::span<const OpEntry>* Exported(const char* version) {
  static constexpr std::array kEntries = {Entry<Op>()...};
  static constexpr std::span<const OpEntry> kAll = kEntries;
  return IsThisVersion(version) ? &kAll : nullptr;
}
}  // namespace internal

// Makes `Op` available to every workspace; runtime/op/operator.h says what it must provide.
// Throws Error if its name is taken.
template <class Op>
void RegisterOperator() {
  internal::RegisterEntry(internal::Entry<Op>());
}

// Registers the operators of a shared library, which says DOPPIO_EXPORT_OPERATORS(First, Second)
// and is linked to doppio::plugin of this version. That runs its code, so it must be trusted.
// Loading one again does nothing. Throws Error, and registers none, if a name is taken.
void LoadOperators(const std::string& path);

#define DOPPIO_EXPORT_OPERATORS(...)                                                          \
  extern "C" [[gnu::visibility("default")]] const std::span<const doppio::internal::OpEntry>* \
  DoppioOperators(const char* version) {                                                      \
    return doppio::internal::Exported<__VA_ARGS__>(version);                                  \
  }                                                                                           \
  extern "C" [[gnu::visibility("default")]] void DoppioUseThreads(                            \
      doppio::internal::LoopRunner hosts) {                                                   \
    doppio::internal::run_loop = hosts;                                                       \
  }

bool IsOperator(std::string_view name);

// Sorted.
std::vector<std::string> ListOperators();

// The operator's page of the reference, in Markdown. Throws Error for an unknown name.
std::string DescribeOperator(std::string_view name);

}  // namespace doppio
