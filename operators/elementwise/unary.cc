#include "doppio/operators/elementwise/unary.h"
#include "doppio/operators/families.h"

namespace doppio::ops {

Family Functions() {
  return []<class... F>(List<F...>) -> Family {
    return kFamily<Unary<F>..., UnaryGradient<F>...>;
  }(formula::kFunctions);
}

}  // namespace doppio::ops
