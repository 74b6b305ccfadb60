#include "doppio/operators/family.h"
#include "doppio/operators/padding/borders.h"
#include "doppio/operators/padding/masks.h"
#include "doppio/operators/padding/packing.h"

namespace doppio::ops {

void PaddingFamily(Table& table) {
  // clang-format off
  AddOperators<NoFormulas,
               PackSegments, SegmentPackingGradient<PackSegments>,
               UnpackSegments, SegmentPackingGradient<UnpackSegments>,
               PackRNNSequence, UnpackRNNSequence, SegmentPackingGradient<UnpackRNNSequence>,
               AddPadding, RemovePadding, GatherPadding, PadEmptySamples,
               ReversePackedSegs, VariableLengthSequencePadding, SequenceMask>(table);
  // clang-format on
}

}  // namespace doppio::ops
