#include "doppio/operators/attention/attention.h"
#include "doppio/operators/family.h"

namespace doppio::ops {

void AttentionFamily(Table& table) {
  AddOperators<NoFormulas, Attention, AttentionGradient>(table);
}

}  // namespace doppio::ops
