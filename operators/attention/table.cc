#include "doppio/operators/attention/attention.h"
#include "doppio/operators/attention/rotary.h"
#include "doppio/operators/family.h"

namespace doppio::ops {

void AttentionFamily(Table& table) {
  AddOperators<NoFormulas, Attention, AttentionGradient, RotaryEmbedding>(table);
}

}  // namespace doppio::ops
