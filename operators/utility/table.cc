#include "doppio/operators/family.h"
#include "doppio/operators/utility/inspections.h"
#include "doppio/operators/utility/masks.h"

namespace doppio::ops {

void UtilityFamily(Table& table) {
  AddOperators<NoFormulas, EnforceFinite, NanCheck, ZeroGradient, Summarize, MultiClassAccuracy,
               IsMemberOf, BooleanUnmask>(table);
}

}  // namespace doppio::ops
