#include "doppio/operators/bitmask/bitmask.h"
#include "doppio/operators/bitmask/bitmask_fc.h"
#include "doppio/operators/family.h"

namespace doppio::ops {

void BitmaskFamily(Table& table) {
  AddOperators<NoFormulas, BitmaskCompress, BitmaskDecompress, BitmaskFC, BitmaskFCGradient>(table);
}

}  // namespace doppio::ops
