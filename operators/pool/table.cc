#include "doppio/operators/family.h"
#include "doppio/operators/pool/pool.h"

namespace doppio::ops {

void PoolFamily(Table& table) {
  AddOperators<NoFormulas, MaxPool, MaxPoolGradient, AveragePool, AveragePoolGradient>(table);
}

}  // namespace doppio::ops
