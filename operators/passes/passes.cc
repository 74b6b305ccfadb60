#include "doppio/operators/passes/passes.h"

#include "doppio/operators/fused/bottleneck.h"
#include "doppio/operators/fused/elementwise_chain.h"
#include "doppio/operators/fused/packed.h"
#include "doppio/operators/fused/reorder.h"
#include "doppio/runtime/graph/passes.h"

namespace doppio::ops {

std::span<const internal::Pass> Passes() {
  using internal::DropDeadOperators;
  using internal::FoldConstants;
  // A value is only fused away if it has one use, so the dead go before each round.
  // clang-format off
  static constexpr std::array kPasses = {
      RequireIsTest,
      DropDeadOperators, DropNoOps, FoldConstants, AlignLegacyBroadcasts, PackWeights,
      KeepChannelsLast,
      DropDeadOperators, FoldConstants, FoldChannelAffines, FuseEpilogues, JoinBottlenecks,
      ConcatInPlace, ChainElementwise};
  // clang-format on
  return kPasses;
}

std::span<const internal::OpEntry> FusedOperators() {
  using internal::Entry;
  static constexpr std::array kEntries = {
      Entry<PackedConv>(/*pure=*/true),      Entry<PackedBottleneck>(/*pure=*/true),
      Entry<PackedFC>(/*pure=*/true),        Entry<ToChannelsLast>(/*pure=*/true),
      Entry<ToChannelsFirst>(/*pure=*/true), Entry<ElementwiseChain>(/*pure=*/true)};
  return kEntries;
}

}  // namespace doppio::ops
