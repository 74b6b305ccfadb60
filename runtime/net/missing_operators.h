// Internal: one error for all the operators that some nets name and doppio does not have.
#pragma once

#include <vector>

#include "doppio/proto/io.h"
#include "doppio/runtime/op/registry.h"

namespace doppio::internal {

// Throws an Error that lists each missing type with its count, nested nets included. It leaves a
// lone unknown operator to ParsedOp, whose error says where that one stands.
void RefuseMissingOperators(const std::vector<const NetDef*>& nets, const Registry& registry);

}  // namespace doppio::internal
