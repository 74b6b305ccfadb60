#include "doppio/compiler/fused/table.h"

#include "doppio/compiler/fused/attention.h"
#include "doppio/compiler/fused/bottleneck.h"
#include "doppio/compiler/fused/elementwise_chain.h"
#include "doppio/compiler/fused/int8_epilogue.h"
#include "doppio/compiler/fused/packed.h"
#include "doppio/compiler/fused/packed_gather.h"
#include "doppio/compiler/fused/quantized.h"
#include "doppio/compiler/fused/quantized_layers.h"
#include "doppio/compiler/fused/reorder.h"
#include "doppio/compiler/fused/rotary.h"
#include "doppio/compiler/fused/row_norm.h"
#include "doppio/compiler/fused/sparse.h"
#include "doppio/compiler/fused/strided_concat.h"

namespace doppio::ops {

void AddFusedOperators(Table& table) {
  AddOperators<NoFormulas, FusedAttention, FusedRotary, StridedConcat>(table);
  AddOperators<NoFormulas, PackedConv, PackedBottleneck, PackedFC, ToChannelsLast, ToChannelsFirst,
               ElementwiseChain>(table);
  AddOperators<NoFormulas, PackedGather, RowNorm, SparseConv, SparseFC, UnpackedBitmaskFC>(table);
  AddOperators<NoFormulas, QuantizedConv, QuantizedFC, QuantizeTensor, DequantizeTensor, FlipSign,
               LookUpBytes, QuantizedAdd, QuantizedMaxPool, QuantizedAveragePool, ResizeBytes>(
      table);
  AddOperators<NoFormulas, FusedInt8Conv, FusedInt8FC>(table);
}

}  // namespace doppio::ops
