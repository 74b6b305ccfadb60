// Internal: making an OperatorDef, and reading its arguments into the members of its operator.
#pragma once

#include <string>
#include <vector>

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/op/schema.h"

namespace doppio::internal {

// Sets the fields that `signature` points to, and throws for a wrong type or range. Old nets are
// full of arguments that mean nothing here, so unknown ones only yield warnings.
std::vector<std::string> ParseArguments(const OperatorDef& def, const Signature& signature);

// For an argument that no operator here declares, but that Caffe2 reads or its builders pass: true
// if it cannot change the result, and throws if it would. False for any other name.
bool AcceptUndeclared(std::string_view type, const Argument& arg);

// MakeOperator("Relu", {x}, {y})
OperatorDef MakeOperator(std::string_view type, const std::vector<std::string>& inputs = {},
                         const std::vector<std::string>& outputs = {});

// Replaces the argument of this name, or adds one.
Argument& ResetArgument(OperatorDef& def, const std::string& name);

void RemoveArgument(OperatorDef& def, const std::string& name);

}  // namespace doppio::internal
