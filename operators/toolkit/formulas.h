// Every formula, as evaluate-inl.h has their maths.
#pragma once

#include "doppio/operators/elementwise/combinations.h"
#include "doppio/operators/elementwise/functions.h"
#include "doppio/operators/loss/formulas.h"
#include "doppio/operators/norm/formulas.h"
#include "doppio/operators/optimizer/formulas.h"

namespace doppio::ops {

using Formula = decltype(formula::kFunctionFormulas + formula::kCombinations + formula::kLosses +
                         formula::kNorms + formula::kUpdates)::Variant;

// One whose values are summed. It has one result, and reads kFull and kB alone.
using Term =
    decltype(formula::kCombinationTerms + formula::kLossTerms + formula::kNormTerms)::Variant;

}  // namespace doppio::ops
