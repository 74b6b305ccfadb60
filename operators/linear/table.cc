#include "doppio/operators/family.h"
#include "doppio/operators/linear/determinant.h"
#include "doppio/operators/linear/einsum.h"
#include "doppio/operators/linear/fc.h"
#include "doppio/operators/linear/int8_fc.h"
#include "doppio/operators/linear/matmul.h"

namespace doppio::ops {

void LinearFamily(Table& table) {
  // clang-format off
  AddOperators<NoFormulas,
               Einsum, Det,
               FC, Int8FC, FCGradient, FCTransposed, FCTransposedGradient,
               MatMul, MatMulGradient, BatchMatMul, BatchMatMulGradient>(table);
  // clang-format on
}

}  // namespace doppio::ops
