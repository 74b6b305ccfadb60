#include "doppio/compiler/passes/passes.h"

#include "doppio/compiler/fused/bottleneck.h"
#include "doppio/compiler/fused/int8_epilogue.h"
#include "doppio/compiler/fused/packed_gather.h"
#include "doppio/compiler/fused/quantized.h"
#include "doppio/compiler/fused/quantized_layers.h"
#include "doppio/compiler/fused/sparse.h"
#include "doppio/compiler/fused/table.h"

namespace doppio::ops {
namespace {

// For a pass whose operators have no CUDA kernel, or only pay on a CPU.
template <internal::Pass kPass>
void OnCpu(Graph& graph) {
  if (!graph.device().is_cuda()) kPass(graph);
}

template <internal::Pass kPass>
void OnGpu(Graph& graph) {
  if (graph.device().is_cuda()) kPass(graph);
}

}  // namespace

std::span<const internal::Pass> StandardPasses() {
  // A value is only fused away if it has one use, so dead operators are dropped first.
  // clang-format off
  static constexpr std::array kPasses = {
      RequireIsTest,
      DropDeadOperators, DropNoOps, BindStylizerNoise, ReadTransposedWeights,
      OnCpu<MakeIntegerLayers>, FoldConstants, MergeDuplicates,
      FuseActivations, FuseNorms, FuseGroupNorms,
      MakeFullyConnected, OnCpu<PackPrunedWeights>, PackWeights,
      AlignLegacyBroadcasts, KeepChannelsLast,
      DropDeadOperators, FoldConstants, FoldChannelAffines,
      OnCpu<FuseRoundedResiduals>, FuseEpilogues,
      OnCpu<FuseRequantization>, OnCpu<FuseInt8Epilogues>,
      OnCpu<JoinBottlenecks>, OnCpu<ConcatInPlace>, OnCpu<RoundToBFloat16>,
      OnGpu<RoundForTensorCores>, OnGpu<TrimEpilogues>,
      FuseRotaryEmbeddings, ConcatThroughTransposes, FuseAttention,
      ChainElementwise};
  // clang-format on
  return kPasses;
}

std::vector<internal::OpEntry> FusedOperators() {
  Table table;
  AddFusedOperators(table);
  // The rest are only for the CPU.
  AddOperators<NoFormulas, PackedBottleneck, PackedGather, SparseConv, SparseFC, UnpackedBitmaskFC>(
      table);
  AddOperators<NoFormulas, QuantizedConv, QuantizedFC, QuantizeTensor, DequantizeTensor, FlipSign,
               LookUpBytes, QuantizedAdd, QuantizedMaxPool, QuantizedAveragePool, ResizeBytes>(
      table);
  AddOperators<NoFormulas, FusedInt8Conv, FusedInt8FC>(table);
  return table;
}

}  // namespace doppio::ops
