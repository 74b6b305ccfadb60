#include "doppio/operators/family.h"
#include "doppio/operators/feature/conversions.h"
#include "doppio/operators/feature/dense.h"
#include "doppio/operators/feature/encodings.h"
#include "doppio/operators/feature/ids.h"
#include "doppio/operators/feature/ragged.h"

namespace doppio::ops {

void FeatureFamily(Table& table) {
  // clang-format off
  AddOperators<NoFormulas,
               LengthsToSegmentIds, LengthsRangeFill, LengthsToWeights, LengthsToRanges,
               LengthsToOffsets, LengthsToShape, SegmentIdsToLengths, SegmentIdsToRanges,
               LengthsTile, LengthsGather, LengthsPad, LengthsTopK, LengthsTopKGradient,
               GatherRanges, GatherRangesToDense,
               SparseToDenseMask, SparseToDenseMaskGradient, BatchSparseToDense, BatchDenseToSparse,
               SegmentOneHot, BatchOneHot, BatchBucketOneHot, Bucketize, BatchBucketize,
               BatchBoxCox, Unique, Find, MergeIdLists, IndexHash>(table);
  // clang-format on
}

}  // namespace doppio::ops
