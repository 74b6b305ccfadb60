// Internal: from an OperatorDef's arguments to the members of its operator.
#pragma once

#include <string>
#include <vector>

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/op/schema.h"

namespace doppio::internal {

// Sets the fields that `signature` points to, and throws for a wrong type or range. Old nets are
// full of arguments that mean nothing here, so unknown ones only yield warnings.
std::vector<std::string> ParseArguments(const OperatorDef& def, const Signature& signature);

// Replaces the argument of this name, or adds one.
Argument& ResetArgument(OperatorDef& def, const std::string& name);

void RemoveArgument(OperatorDef& def, const std::string& name);

}  // namespace doppio::internal
