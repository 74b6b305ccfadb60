// Internal: an operator's page of the reference, written from its schema.
#pragma once

#include <string>

#include "doppio/runtime/op/operator.h"

namespace doppio::internal {

// Markdown that also reads well in a terminal.
std::string ReferencePage(const OpEntry& entry);

}  // namespace doppio::internal
