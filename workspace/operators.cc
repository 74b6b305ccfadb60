#include "doppio/workspace/operators.h"

#include "doppio/operators/builtin.h"
#include "doppio/runtime/op/reference.h"
#include "doppio/workspace/actions.h"
#include "doppio/workspace/registry.h"

namespace doppio {

using internal::GlobalRegistry;

internal::Registry& internal::GlobalRegistry() {
  static Registry registry([] {
    std::vector<OpEntry> entries = ops::BuiltinOperators();
    for (const auto actions : {FileActions(), ControlActions()})
      entries.insert(entries.end(), actions.begin(), actions.end());
    return entries;
  }());
  return registry;
}

void internal::RegisterEntry(const OpEntry& entry) { GlobalRegistry().Add(entry); }

bool IsOperator(std::string_view name) { return GlobalRegistry().Has(name); }

std::vector<std::string> ListOperators() {
  const std::vector<std::string_view> names = GlobalRegistry().Names();
  return {names.begin(), names.end()};
}

std::string DescribeOperator(std::string_view name) {
  return internal::ReferencePage(GlobalRegistry().Find(name));
}

}  // namespace doppio
