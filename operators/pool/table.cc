#include "doppio/operators/family.h"
#include "doppio/operators/pool/pool.h"
#include "doppio/operators/pool/pool_loops.h"

namespace doppio::ops {

void PoolFamily(Table& table) {
  AddOperators<formula::PoolFormulas, MaxPool, MaxPoolGradient, AveragePool, AveragePoolGradient,
               LpPool, MaxUnpool, SumPatches>(table);
}

}  // namespace doppio::ops
