#include "doppio/compiler/passes/passes.h"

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
#include "doppio/operators/family.h"

namespace doppio::ops {

std::span<const internal::Pass> StandardPasses() {
  // A value is only fused away if it has one use, so dead operators are dropped first.
  // clang-format off
  static constexpr std::array kPasses = {
      RequireIsTest,
      DropDeadOperators, DropNoOps, ReadTransposedWeights,
      MakeIntegerLayers, FoldConstants, MergeDuplicates,
      FuseActivations, FuseNorms, FuseGroupNorms,
      MakeFullyConnected, PackPrunedWeights, PackWeights,
      AlignLegacyBroadcasts, KeepChannelsLast,
      DropDeadOperators, FoldConstants, FoldChannelAffines,
      FuseRoundedResiduals, FuseEpilogues, FuseRequantization, FuseInt8Epilogues,
      JoinBottlenecks, ConcatInPlace, RoundToBFloat16,
      FuseRotaryEmbeddings, ConcatThroughTransposes, FuseAttention,
      ChainElementwise};
  // clang-format on
  return kPasses;
}

std::vector<internal::OpEntry> FusedOperators() {
  Table table;
  AddOperators<NoFormulas, FusedAttention, FusedRotary, StridedConcat>(table);
  AddOperators<NoFormulas, PackedConv, PackedBottleneck, PackedFC, ToChannelsLast, ToChannelsFirst,
               ElementwiseChain>(table);
  AddOperators<NoFormulas, PackedGather, RowNorm, SparseConv, SparseFC, UnpackedBitmaskFC>(table);
  AddOperators<NoFormulas, QuantizedConv, QuantizedFC, QuantizeTensor, DequantizeTensor, FlipSign,
               LookUpBytes, QuantizedAdd, QuantizedMaxPool, QuantizedAveragePool, ResizeBytes>(
      table);
  AddOperators<NoFormulas, FusedInt8Conv, FusedInt8FC>(table);
  return table;
}

}  // namespace doppio::ops
