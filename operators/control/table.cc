#include "doppio/operators/control/control.h"
#include "doppio/operators/family.h"
#include "doppio/operators/named.h"

namespace doppio::ops {

void ControlFamily(Table& table) {
  AddOperators<NoFormulas, Assert, Conditional,
               Named<"Fail", AlwaysFail, "Stops the run with an error.">,
               Named<"ThrowException", AlwaysFail, "Another name for Fail.">>(table);
}

}  // namespace doppio::ops
