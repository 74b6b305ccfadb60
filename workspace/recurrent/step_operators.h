// Internal: the operators that only step programs use.
#pragma once

#include <span>

#include "doppio/runtime/op/operator.h"

namespace doppio::internal {

// (X, W, b) -> (Y), as FC with `transposed` or without, but W stays packed from call to call. With
// `gradient`, (X, W, dY) -> (dX). With `adds`, a last input is added to the result.
constexpr std::string_view kStepProduct = "StepFC";

// (total, term) -> (total). The two need only have the same number of elements.
constexpr std::string_view kStepSum = "StepSum";

std::span<const OpEntry> StepOperators();

// total += term
void AddFloats(const float* term, int64_t count, float* total);

}  // namespace doppio::internal
