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

// A term that is usually 0 everywhere. After its operands comes one more float, the gate. If that
// is 0, so are the sums, and the operands are not read.
template <class F>
concept Gated = F::kGated;

}  // namespace doppio::ops
