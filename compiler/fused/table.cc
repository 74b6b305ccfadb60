#include "doppio/compiler/fused/table.h"

#include "doppio/compiler/fused/attention.h"
#include "doppio/compiler/fused/elementwise_chain.h"
#include "doppio/compiler/fused/packed.h"
#include "doppio/compiler/fused/reorder.h"
#include "doppio/compiler/fused/rotary.h"
#include "doppio/compiler/fused/row_norm.h"
#include "doppio/compiler/fused/strided_concat.h"

namespace doppio::ops {

void AddFusedOperators(Table& table) {
  AddOperators<NoFormulas, FusedAttention, FusedRotary, StridedConcat, ElementwiseChain, RowNorm,
               PackedConv, PackedFC, ToChannelsLast, ToChannelsFirst>(table);
}

}  // namespace doppio::ops
