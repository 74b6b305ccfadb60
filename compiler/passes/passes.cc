#include "doppio/compiler/passes/passes.h"

#include "doppio/compiler/fused/table.h"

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
  AddFusedOperators(table);
  return table;
}

}  // namespace doppio::ops
