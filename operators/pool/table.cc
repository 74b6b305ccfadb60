#include "doppio/operators/family.h"
#include "doppio/operators/pool/int8_pool.h"
#include "doppio/operators/pool/pool.h"
#include "doppio/operators/pool/pool_loops.h"

namespace doppio::ops {

void PoolFamily(Table& table) {
  AddOperators<formula::PoolFormulas, MaxPool, MaxPoolGradient, AveragePool, AveragePoolGradient,
               LpPool, LpPoolGradient, MaxUnpool, SumPatches>(table);
  AddOperators<NoFormulas, Int8MaxPool, Int8MaxPoolRelu, Int8AveragePool, Int8AveragePoolRelu>(
      table);
}

}  // namespace doppio::ops
